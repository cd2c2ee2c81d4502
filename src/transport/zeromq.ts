import { isMainThread } from "node:worker_threads";
import type { Pull, Push } from "zeromq";
import type { Receiver, Transport } from "../bridge/transport.js";
import type { Connection } from "../connection/connection.js";
import { TensorspanError } from "../errors.js";
import { afterPromiseJobs } from "../event-loop.js";
import { addon } from "../native/addon.js";
import { RingTransport } from "./ring.js";

export type Zeromq = typeof import("zeromq");

/** How often an idle host looks for a callback from one of Python's own threads, and a waiting one whether it is idle. */
const IDLE_POLL_MS = 100;

// A worker's address is free for anyone to take once it has died, so a socket never connects twice.
const COMMON = { linger: 0, reconnectInterval: -1 };

/** Refuses ZeroMQ in a worker thread. Call this before ZeroMQ is loaded. */
export function checkMainThread(advice: string): void {
  if (isMainThread) return;
  throw new TensorspanError(
    "ERR_UNSUPPORTED",
    `ZeroMQ aborts Node when a thread that uses it is terminated. ${advice}`,
  );
}

function ignoreTimeout(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "EAGAIN") throw error;
}

/** ZeroMQ carries all frames but LOGs in place of the connection's ring. The connection's other channels work as usual. */
export class ZeromqTransport implements Transport {
  readonly #connection: Connection;
  readonly #calls: Push;
  readonly #replies: Pull;
  /** LOGs come by the ring, which can still be read after a crash, and while this thread exits. */
  readonly #logs: RingTransport;
  #receiver: Receiver | undefined;
  #idlePoll: NodeJS.Timeout | undefined;
  #isBusy = false;
  #isReceiving = false;

  constructor(zeromq: Zeromq, connection: Connection, addresses: Record<"calls" | "replies", string>) {
    addon.checkSpareDescriptors();
    this.#connection = connection;
    this.#logs = new RingTransport(connection);
    // With no high-water mark a send never has to wait, so calls cannot be dropped, refused or reordered.
    this.#calls = new zeromq.Push({ ...COMMON, sendHighWaterMark: 0, sendTimeout: 0 });
    this.#calls.connect(addresses.calls);
    this.#replies = new zeromq.Pull({ ...COMMON, receiveHighWaterMark: 0, receiveTimeout: IDLE_POLL_MS });
    this.#replies.connect(addresses.replies);
  }

  listen(receiver: Receiver): void {
    this.#receiver = receiver;
    this.#logs.listen(receiver);
    // A pending receive keeps Node alive and cannot be unreferenced, so an idle host polls instead.
    this.#idlePoll = setInterval(() => void this.#receive(), IDLE_POLL_MS).unref();
  }

  send(tensors: readonly number[] | undefined, body: Buffer): void {
    const frame = addon.packFrame(this.#connection.id, tensors, body);
    // A send fails only when the worker has gone, and the worker's exit is what reports that.
    if (!this.#calls.closed) this.#calls.send(frame).catch(() => {});
  }

  sendControl(body: Buffer): void {
    this.#connection.sendControl(body);
  }

  setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (isBusy) void this.#receive();
  }

  deliverLogs(): void {
    this.#logs.deliverLogs();
  }

  close(): void {
    this.#logs.close();
    clearInterval(this.#idlePoll);
    this.#receiver = undefined;
    this.#calls.close();
    this.#replies.close();
  }

  async #receive(): Promise<void> {
    if (this.#isReceiving) return;
    this.#isReceiving = true;
    try {
      while (this.#receiver && (this.#isBusy || this.#replies.readable)) {
        const parts = await this.#replies.receive().catch(ignoreTimeout);
        if (!parts) continue;
        // What the worker logged before it sent this frame comes first.
        this.deliverLogs();
        const [frame = Buffer.alloc(0)] = parts;
        this.#receiver?.receive(
          addon.unpackFrame(this.#connection.id, frame),
          frame,
          frame.readUInt32LE(0),
          frame.length,
        );
        this.#receiver?.endBatch();
        await new Promise<void>(afterPromiseJobs);
      }
    } catch (error) {
      this.#receiver?.fail(error);
    } finally {
      this.#isReceiving = false;
    }
  }
}
