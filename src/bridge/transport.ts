import type { ReceivedTensors } from "../native/bridge.js";

/** Carries frames to and from one worker, in order and with no limit on how many wait. */
export interface Transport {
  /** Whether `send` has no more need of the body once it has returned. */
  readonly copiesAtOnce?: boolean;
  /** Starts delivering frames to `receiver`. */
  listen(receiver: Receiver): void;
  /** Learns that a call is about to be encoded, so that the worker can wake meanwhile. */
  expectCall?(): void;
  /** Sends a frame. It throws only when nothing was sent. */
  send(tensors: readonly number[] | undefined, body: Buffer): void;
  /** Sends a control message on a channel of its own, so that the message overtakes the calls. */
  sendControl(body: Buffer): void;
  /** Node stays alive while the transport is busy. Frames are delivered either way. */
  setBusy(isBusy: boolean): void;
  /** For a thread that is exiting. Delivers the LOG frames that have arrived, and any others among them. */
  deliverLogs?(): void;
  /** Closes the transport, which may first deliver the frames that have arrived already. */
  close(): void;
}

export interface Receiver {
  /** The body is `source[start, end)`, which is valid only during the call. */
  receive(tensors: ReceivedTensors, source: Buffer, start: number, end: number): void;
  /** Runs after one or more calls of `receive`, before any promise job runs. */
  endBatch(): void;
  /** Runs when what arrived was not a frame, or when the transport has failed. */
  fail(cause: unknown): void;
}
