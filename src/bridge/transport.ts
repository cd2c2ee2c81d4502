import type { ReceivedTensors } from "../native/bridge.js";

/** Carries frames to and from one worker, in order and with no limit on how many wait. */
export interface Transport {
  /** Starts delivering. */
  listen(receiver: Receiver): void;
  /** Throws only when nothing was sent. */
  send(tensors: readonly number[] | undefined, body: Buffer): void;
  /** On a channel of its own, so that it overtakes the calls. */
  sendControl(body: Buffer): void;
  /** Node stays alive while this is set. Frames are delivered either way. */
  setBusy(isBusy: boolean): void;
  /** May deliver what has arrived already, and then delivers nothing more. */
  close(): void;
}

export interface Receiver {
  /** The body is `source[start, end)`, which is valid only during the call. */
  receive(tensors: ReceivedTensors, source: Buffer, start: number, end: number): void;
  /** Follows one or more calls of `receive`, before any promise job runs. */
  endBatch(): void;
  /** What arrived was not a frame, or the transport has failed. */
  fail(cause: unknown): void;
}
