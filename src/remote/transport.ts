import { idOfCancelledCall } from "../bridge/messages.js";
import type { Receiver, Transport } from "../bridge/transport.js";
import { Part } from "../protocol.js";
import { parseReport, type Report } from "../connection/report.js";
import { afterPromiseJobs } from "../event-loop.js";
import { FrameAssembler } from "./frame-assembler.js";
import { FrameSender } from "./frame-sender.js";
import { type TcpConnection, POLL_MS } from "./tcp-connection.js";
import { countAt } from "./wire.js";

/** What the greetings have settled. */
export interface ConnectionSettings {
  /** The server knows by this token which data connection a control message belongs to. */
  token: Buffer;
  sendLimit: number;
  receiveLimit: number;
}

/** Frames go over one connection. Control messages go over another, so that they never wait behind a tensor. */
export class RemoteTransport implements Transport {
  /** Resolves with the server's last report, or with undefined when the connection was lost or `hangUp` was called. */
  readonly ended: Promise<Report | undefined>;
  /** Once `close` has been called, this promise resolves when all the memory is free. */
  closed: Promise<void> | undefined;
  readonly #data: TcpConnection;
  readonly #control: TcpConnection;
  readonly #token: Buffer;
  readonly #sender: FrameSender;
  readonly #assembler: FrameAssembler;
  #receiver: Receiver | undefined;
  #idlePoll: NodeJS.Timeout | undefined;
  #resolveEnded!: (report: Report | undefined) => void;
  #isBusy = false;
  #isReceiving = false;

  constructor(data: TcpConnection, control: TcpConnection, { token, sendLimit, receiveLimit }: ConnectionSettings) {
    this.ended = new Promise((resolve) => (this.#resolveEnded = resolve));
    this.#data = data;
    this.#control = control;
    this.#token = token;
    this.#sender = new FrameSender(data.send, sendLimit);
    this.#assembler = new FrameAssembler(data.send, receiveLimit);
  }

  listen(receiver: Receiver): void {
    this.#receiver = receiver;
    // A pending receive keeps Node alive and cannot be unreferenced, so an idle host polls instead.
    this.#idlePoll = setInterval(() => void this.#receive(), POLL_MS).unref();
  }

  send(tensors: readonly number[] | undefined, body: Buffer): void {
    this.#sender.add(tensors, body);
  }

  sendControl(body: Buffer): void {
    this.#control.send(Part.control, Buffer.concat([this.#token, body]));
    const cancelled = idOfCancelledCall(body);
    if (cancelled !== undefined) this.#sender.abandon(cancelled);
  }

  setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (isBusy) void this.#receive();
  }

  /** Stops receiving, and resolves `ended`. */
  hangUp(lastReport?: Report): void {
    this.#receiver = undefined;
    this.#resolveEnded(lastReport);
  }

  close(): void {
    clearInterval(this.#idlePoll);
    this.#receiver = undefined;
    this.#assembler.close();
    this.closed ??= Promise.all([this.#data.close(), this.#control.close()]).then(() => this.#sender.close());
  }

  async #receive(): Promise<void> {
    if (this.#isReceiving) return;
    this.#isReceiving = true;
    try {
      while (this.#receiver) {
        const { hasInput } = this.#data;
        if (!hasInput && !(this.#data.isUp && this.#control.isUp)) return this.hangUp();
        if (!hasInput && !this.#isBusy && this.#assembler.isIdle && this.#sender.isIdle) return;
        const message = await this.#data.receive();
        if (message && this.#receiver) this.#take(this.#receiver, ...message);
        await new Promise<void>(afterPromiseJobs);
      }
    } catch (error) {
      this.#receiver?.fail(error);
    } finally {
      this.#isReceiving = false;
    }
  }

  #take(receiver: Receiver, kind: number, payload: Buffer): void {
    if (kind === Part.frame || kind === Part.data || kind === Part.abandon) {
      const frame = this.#assembler.take(kind, payload);
      if (!frame) return;
      receiver.receive(frame.tensors, frame.body, 0, frame.body.length);
      receiver.endBatch();
    } else if (kind === Part.credit) {
      this.#sender.credit(countAt(payload, 0));
    } else if (kind === Part.bye) {
      this.hangUp(parseReport(payload.toString()));
    } else if (kind !== Part.probe) {
      throw new Error(`The kind ${kind} is unknown.`);
    }
  }
}
