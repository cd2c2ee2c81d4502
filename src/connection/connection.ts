import { Socket } from "node:net";
import { addon } from "../native/addon.js";
import type { ConnectionId, OtherUsersServer } from "../native/bridge.js";
import { parseReport, type Report } from "./report.js";

/**
 * This side of the addon's connection to one worker on this machine, which has the link, the ring, the control socket
 * and the status. This class joins it to the event loop. protocol/README.md describes the channels and the handshake.
 */
export class Connection {
  readonly id: ConnectionId;
  /** The worker's first report, or undefined when the connection ended without one. */
  readonly greeting: Promise<string | undefined>;
  /** Resolves with the last report, once either side has hung up. */
  readonly ended: Promise<Report>;
  /** Runs when the ring may have work, if the ring has asked for a wake signal. */
  onWake: (() => void) | undefined;
  /** Runs for the reports after the greeting, and when the connection ends. */
  onLaterNews: (() => void) | undefined;
  readonly #wakeSignals: Socket;
  #resolveGreeting!: (line: string | undefined) => void;
  #lastReport = "";
  #hasEnded = false;
  #isKeptAlive = false;
  #isAwaitingFrame = false;
  /** Set by `close`, after which the status is gone. */
  #finalLastStarted: number | undefined;

  /** Opens a connection for a worker that is about to be started. */
  static pair(): Connection {
    return new Connection(addon.pairConnection());
  }

  /** Reaches the server of `name`. `"busy"` means that too many clients are waiting for it. */
  static dial(name: string): { connection: Connection; pid: number } | OtherUsersServer | "absent" | "busy" {
    const server = addon.dialConnection(name);
    if (typeof server === "string" || "otherUser" in server) return server;
    return { connection: new Connection(server.id), pid: server.pid };
  }

  private constructor(id: ConnectionId) {
    this.id = id;
    const onread = { buffer: Buffer.allocUnsafeSlow(256), callback: this.#wake };
    const options = { readable: true, writable: false, onread };
    try {
      this.#wakeSignals = addon.openWakeStream(id, (fd) => new Socket({ ...options, fd })).unref();
    } catch (error) {
      addon.closeConnection(id);
      throw error;
    }
    this.#wakeSignals.on("error", () => this.hangUp());
    this.greeting = new Promise((resolve) => (this.#resolveGreeting = resolve));
    this.ended = new Promise((resolve) => this.#wakeSignals.on("close", () => resolve(parseReport(this.#lastReport))));
  }

  /** The status: see `Status` in src/bridge/status.ts. */
  get running(): number {
    return this.#finalLastStarted === undefined ? addon.runningCall(this.id) : 0;
  }

  get lastStarted(): number {
    return this.#finalLastStarted ?? addon.lastStartedCall(this.id);
  }

  /** See `Supervisor.recall`. */
  recall(last: number): number {
    return this.#finalLastStarted === undefined ? addon.recallCalls(this.id, last) : last;
  }

  countCancel(): void {
    if (!this.#hasEnded) addon.countCancel(this.id);
  }

  /** Whether either side has hung up. It needs no event loop, and neither does `unfinished`. */
  hasEnded(): boolean {
    this.#readReports();
    return this.#hasEnded;
  }

  latestReport(): Report {
    this.#readReports();
    return parseReport(this.#lastReport);
  }

  /** What an ending worker last said that it has yet to finish. */
  unfinished(): string | undefined {
    const { unfinished } = this.latestReport();
    return typeof unfinished === "string" ? unfinished : undefined;
  }

  /** Gives the worker its ends of the channels. Call this once, before any frame or control message. */
  offerChannels(): void {
    if (!this.#hasEnded) addon.offerChannels(this.id);
  }

  sendControl(body: Buffer): void {
    if (!this.#hasEnded) addon.sendControl(this.id, body);
  }

  /** Node stays alive while this or `setAwaitingFrame` says so, until the connection ends. */
  keepAlive(isNeeded: boolean): void {
    this.#isKeptAlive = isNeeded;
    this.#updateReference();
  }

  setAwaitingFrame(isAwaiting: boolean): void {
    if (isAwaiting === this.#isAwaitingFrame) return;
    this.#isAwaitingFrame = isAwaiting;
    this.#updateReference();
  }

  /** Ends the connection. The frames that have arrived can still be read. */
  hangUp(): void {
    if (this.hasEnded()) return;
    addon.hangUp(this.id);
    this.#readReports();
  }

  /** Frees all that the worker held. A worker that this thread started must have exited. It is safe to repeat. */
  close(): void {
    this.hangUp();
    this.#finalLastStarted = this.lastStarted;
    addon.closeConnection(this.id);
  }

  readonly #wake = (): boolean => {
    this.onWake?.();
    if (!this.#hasEnded && addon.hasNewReports(this.id)) this.#readReports();
    return true;
  };

  #readReports(): void {
    if (this.#hasEnded) return;
    const { greeting, latest, hasEnded } = addon.readReports(this.id);
    const isNews = hasEnded || (latest !== undefined && latest !== this.#lastReport);
    this.#lastReport = latest ?? greeting ?? "";
    this.#hasEnded = hasEnded;
    if (greeting !== undefined || hasEnded) this.#resolveGreeting(greeting);
    if (hasEnded) this.#wakeSignals.destroy();
    if (isNews) this.onLaterNews?.();
  }

  #updateReference(): void {
    if (this.#hasEnded) return;
    if (this.#isKeptAlive || this.#isAwaitingFrame) this.#wakeSignals.ref();
    else this.#wakeSignals.unref();
  }
}
