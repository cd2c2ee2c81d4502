import { Control, Part } from "../protocol.js";
import { parseReport, type Report } from "../bridge/startup.js";
import type { Receiver, Transport } from "../bridge/transport.js";
import { unpack } from "../values/msgpack.js";
import { Inbox } from "./inbox.js";
import { type Line, POLL_MS } from "./line.js";
import { Outbox } from "./outbox.js";
import { countAt } from "./wire.js";

/** What the greetings have settled. */
export interface Terms {
  /** Pairs the control line with the other. */
  token: Buffer;
  sendLimit: number;
  receiveLimit: number;
}

/** Frames go over one line, and control messages over another so that they never wait behind a tensor. */
export class RemoteTransport implements Transport {
  /** Runs once, with the server's last report, or with none when the link was lost. */
  onEnd: ((report: Report | undefined) => void) | undefined;
  /** Once `close` has been called, resolves when all the memory is free. */
  closed: Promise<void> | undefined;
  readonly #data: Line;
  readonly #control: Line;
  readonly #token: Buffer;
  readonly #outbox: Outbox;
  readonly #inbox: Inbox;
  #receiver: Receiver | undefined;
  #idlePoll: NodeJS.Timeout | undefined;
  #isBusy = false;
  #isReceiving = false;

  constructor(data: Line, control: Line, { token, sendLimit, receiveLimit }: Terms) {
    this.#data = data;
    this.#control = control;
    this.#token = token;
    this.#outbox = new Outbox(data.send, sendLimit);
    this.#inbox = new Inbox(data.send, receiveLimit);
  }

  listen(receiver: Receiver): void {
    this.#receiver = receiver;
    // A pending receive keeps Node alive and cannot be unreferenced, so an idle host polls instead.
    this.#idlePoll = setInterval(() => void this.#receive(), POLL_MS).unref();
  }

  send(tensors: readonly number[] | undefined, body: Buffer): void {
    this.#outbox.add(tensors, body);
  }

  sendControl(body: Buffer): void {
    this.#control.send(Part.control, Buffer.concat([this.#token, body]));
    const message = unpack(body);
    if (Array.isArray(message) && message[0] === Control.cancel) this.#outbox.abandon(Number(message[1]));
  }

  setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (isBusy) void this.#receive();
  }

  close(): void {
    clearInterval(this.#idlePoll);
    this.#receiver = this.onEnd = undefined;
    this.#inbox.close();
    this.closed ??= Promise.all([this.#data.close(), this.#control.close()]).then(() => this.#outbox.close());
  }

  async #receive(): Promise<void> {
    if (this.#isReceiving) return;
    this.#isReceiving = true;
    try {
      while (this.#receiver) {
        const { hasInput } = this.#data;
        if (!hasInput && !(this.#data.isUp && this.#control.isUp)) return this.onEnd?.(undefined);
        if (!hasInput && !this.#isBusy && this.#inbox.isIdle && this.#outbox.isIdle) return;
        const message = await this.#data.receive();
        if (message && this.#receiver) this.#take(this.#receiver, ...message);
      }
    } catch (error) {
      this.#receiver?.fail(error);
    } finally {
      this.#isReceiving = false;
    }
  }

  #take(receiver: Receiver, kind: number, payload: Buffer): void {
    if (kind === Part.frame || kind === Part.data || kind === Part.abandon) {
      const frame = this.#inbox.take(kind, payload);
      if (!frame) return;
      receiver.receive(frame.tensors, frame.body, 0, frame.body.length);
      receiver.endBatch();
    } else if (kind === Part.credit) {
      this.#outbox.credit(countAt(payload, 0));
    } else if (kind === Part.bye) {
      this.onEnd?.(parseReport(payload.toString()));
    } else if (kind !== Part.probe) {
      throw new Error(`The kind ${kind} is unknown.`);
    }
  }
}
