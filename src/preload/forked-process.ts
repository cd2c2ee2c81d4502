import { Socket } from "node:net";
import { constants } from "node:os";
import { addon } from "../native/addon.js";
import type { ConnectionId, PipeId } from "../native/bridge.js";
import type { ExitStatus, LaunchedProcess } from "../process/launch.js";

/** How long a template that lives may take to say how a worker has ended. */
const STATUS_WAIT_MS = 2000;
const UNKNOWN_STATUS: ExitStatus = { exitCode: null, signal: null };

function signalNamed(number: number): NodeJS.Signals | null {
  const [name = null] = Object.entries(constants.signals).find(([, each]) => each === number) ?? [];
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- these are the keys of `constants.signals`
  return name as NodeJS.Signals | null;
}

/**
 * A worker's process that a template forks. Only its parent learns its exit status, so the template reports that. The
 * process also holds a pipe open, by which its end shows even when the template has died.
 */
export class ForkedProcess implements LaunchedProcess {
  pid = 0;
  readonly ended: Promise<ExitStatus | Error>;
  readonly #connection: ConnectionId;
  readonly #pipe: PipeId;
  readonly #life: Socket;
  #resolve!: (end: ExitStatus | Error) => void;
  #timer: NodeJS.Timeout | undefined;
  #isOrphan = false;
  #hasPipeEnded = false;
  #hasEnded = false;

  constructor(template: ConnectionId, connection: ConnectionId, stdout: PipeId, stderr: PipeId) {
    this.#connection = connection;
    this.ended = new Promise((resolve) => (this.#resolve = resolve));
    this.#pipe = addon.openPipe(true);
    try {
      addon.requestFork(template, connection, stdout, stderr, this.#pipe);
      this.#life = addon.openPipeStream(this.#pipe, (fd) => new Socket({ fd, readable: true, writable: false }));
    } catch (error) {
      addon.closePipe(this.#pipe);
      throw error;
    }
    this.#life.on("error", () => {}).on("close", () => this.#onPipeEnd());
    this.#life.resume();
  }

  keepAlive(isNeeded: boolean): void {
    if (isNeeded) this.#life.ref();
    else this.#life.unref();
  }

  onForked(pid: number): void {
    if (this.#hasEnded) return;
    this.pid = pid;
    addon.adoptWorkerProcess(this.#connection, pid);
  }

  /** `status` is the exit code, or the negated number of a signal. */
  onExited(status: number): void {
    this.end(status < 0 ? { exitCode: null, signal: signalNamed(-status) } : { exitCode: status, signal: null });
  }

  onTemplateEnded(): void {
    this.#isOrphan = true;
    if (this.#hasPipeEnded || this.pid === 0) this.end(UNKNOWN_STATUS);
  }

  end(end: ExitStatus | Error): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    clearTimeout(this.#timer);
    this.#life.destroy();
    addon.closePipe(this.#pipe);
    this.#resolve(end);
  }

  #onPipeEnd(): void {
    if (this.#hasEnded) return;
    this.#hasPipeEnded = true;
    if (this.#isOrphan) return this.end(UNKNOWN_STATUS);
    // If the event loop was blocked, it has yet to read a report that came in time.
    this.#timer = setTimeout(() => setImmediate(() => this.end(UNKNOWN_STATUS)), STATUS_WAIT_MS);
  }
}
