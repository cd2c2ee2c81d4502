import type { Dealer } from "zeromq";
import { TensorspanError } from "../errors.js";
import type { Zeromq } from "../transport/zeromq.js";
import type { Curve } from "./keys.js";
import { HEARTBEAT_MS, MAX_PART, type Send, SILENCE_MS } from "./wire.js";

/** How long a receive waits, and so how soon a lost connection is noticed after ZeroMQ has noticed it. */
export const POLL_MS = 100;

const KINDS = Array.from({ length: 8 }, (_, kind) => Buffer.of(kind));

/** One TCP connection to a server. It is made once, and never again. */
export class TcpConnection {
  readonly #socket: Dealer;
  readonly #mismatchAdvice: string;
  #watching: Promise<unknown> = Promise.resolve();
  #closed: Promise<void> | undefined;

  /** `mismatchAdvice` is for a server that has another key than the one in `curve`. */
  constructor(zeromq: Zeromq, curve: Curve, mismatchAdvice: string) {
    this.#mismatchAdvice = mismatchAdvice;
    this.#socket = new zeromq.Dealer({
      ...curve,
      linger: 0,
      reconnectInterval: -1,
      // The socket is then writable exactly while it is connected.
      immediate: true,
      handshakeInterval: 0,
      heartbeatInterval: HEARTBEAT_MS,
      heartbeatTimeout: SILENCE_MS,
      maxMessageSize: MAX_PART,
      // Credit bounds the queues. A full queue would stop ZeroMQ's thread reading, and so answering heartbeats.
      sendHighWaterMark: 0,
      receiveHighWaterMark: 0,
      sendTimeout: 0,
      receiveTimeout: POLL_MS,
    });
  }

  get isUp(): boolean {
    return !this.#socket.closed && this.#socket.writable;
  }

  get hasInput(): boolean {
    return !this.#socket.closed && this.#socket.readable;
  }

  /** Connects to `endpoint`, and resolves after the handshake. Errors name the server by `address`. */
  async open(endpoint: string, address: string): Promise<void> {
    const handshake = this.#watchHandshake();
    this.#watching = handshake.catch(() => {});
    this.#socket.ipv6 = endpoint.includes("[");
    this.#socket.connect(endpoint);
    const problem = await handshake;
    if (problem) throw new TensorspanError("ERR_CONNECT", `Cannot connect to ${address}: ${problem}`);
  }

  readonly send: Send = (kind, payload) => {
    // A send fails only when the connection is lost, and `isUp` is what reports that.
    if (!this.#socket.closed) this.#socket.send([KINDS[kind]!, payload]).catch(() => {});
  };

  /** Waits for a message, and keeps Node alive meanwhile. It gives undefined after `POLL_MS`, or once closed. */
  async receive(): Promise<[kind: number, payload: Buffer] | undefined> {
    const parts = this.#socket.closed ? undefined : await this.#socket.receive().catch(() => undefined);
    if (!parts) return undefined;
    const [kind, payload] = parts;
    if (parts.length !== 2 || kind?.length !== 1 || !payload) throw new Error("It is not a kind and a payload.");
    return [kind[0]!, payload];
  }

  /** Resolves once ZeroMQ has let go of every buffer that it was given. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  async #close(): Promise<void> {
    const { events } = this.#socket;
    this.#socket.close();
    await this.#watching;
    // The last event comes when the socket has been destroyed, and closes the observer.
    while (!events.closed && (await events.receive().catch(() => undefined)));
  }

  /** Returns what went wrong in the handshake, if anything. Nothing watches afterwards, because that would keep Node alive. */
  async #watchHandshake(): Promise<string | undefined> {
    const { events } = this.#socket;
    for (;;) {
      const { type } = await events.receive();
      if (type === "handshake") return undefined;
      if (type === "handshake:error:auth")
        return "it does not allow this client's key. Add the .key file to its --allow.";
      if (type.startsWith("handshake:") || type === "disconnect")
        return `it has another key than the one expected, or is no tensorspan server. ${this.#mismatchAdvice}`;
      if (type === "close" || type === "connect:retry" || type === "end") {
        return "no server is listening there, or it cannot be reached. Start one with `python -m tensorspan serve`.";
      }
    }
  }
}
