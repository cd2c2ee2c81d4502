import { isMainThread } from "node:worker_threads";
import { Connection } from "../connection/connection.js";
import { addon } from "../native/addon.js";
import { endOnExit, noticeStart, type OwnedWorker, UNKNOWN_WORK } from "./ending.js";
import type { ExitStatus, Launch, LaunchedProcess } from "./launch.js";
import { flushOutputs, Output, type OutputTarget, standardStreamOf } from "./output.js";
import { followSigtermHandler } from "./sigterm.js";

export interface Exit extends ExitStatus {
  stderr: string;
}

export interface ProcessOptions {
  stdout: OutputTarget;
  stderr: OutputTarget;
  endLimit: number;
  /** Whether the process serves other workers, as a gateway or a template does, and so runs none of the user's calls. */
  servesWorkers: boolean;
}

/** A Python process and all its descendants. Once it is ready, it keeps Node alive only when told to. */
export class WorkerProcess implements OwnedWorker {
  readonly endLimit: number;
  readonly endsLast: boolean;
  /** The caller closes it, once the process has exited. */
  readonly connection: Connection;
  /** Rejects when the process could not be started at all. */
  readonly exited: Promise<Exit>;
  readonly #process: LaunchedProcess;
  readonly #stdout: Output;
  readonly #stderr: Output;
  readonly #options: ProcessOptions;
  #sendShutdown: (() => void) | undefined;
  #isReaped = false;

  constructor(launch: Launch, options: ProcessOptions) {
    addon.checkSpareDescriptors();
    this.connection = Connection.pair();
    this.#stdout = new Output(options.stdout, "process");
    this.#stderr = new Output(options.stderr, "process");
    this.#options = options;

    try {
      this.#process = launch(this.connection.id, this.#stdout.pipe, this.#stderr.pipe);
    } catch (error) {
      for (const opened of [this.connection, this.#stdout, this.#stderr]) opened.close();
      throw error;
    }
    this.endLimit = options.endLimit;
    this.endsLast = options.servesWorkers;
    const disown = endOnExit(this);
    const stopFollowing = followSigtermHandler();

    this.exited = this.#process.ended.then((end) => {
      this.kill();
      addon.forgetWorkerProcess(this.connection.id);
      this.#isReaped = true;
      disown();
      stopFollowing();
      // A descendant that has left the worker's group may still have the control socket.
      this.connection.hangUp();
      this.#stdout.close();
      this.#stderr.close();
      if (!("exitCode" in end)) throw end;
      return { ...end, stderr: this.#stderr.tail };
    });
    // A failure to start can come before anyone awaits it.
    this.exited.catch(() => {});
  }

  get pid(): number {
    return this.#process.pid;
  }

  get name(): string | undefined {
    return this.#options.servesWorkers ? undefined : `Python worker ${this.pid}`;
  }

  /** Call this before the first call. Until then the process has nothing to finish, and this thread's end just kills it. */
  allowOrderlyEnd(sendShutdown: () => void): void {
    this.#sendShutdown = sendShutdown;
    if (isMainThread || this.#isReaped) return;
    const notice = this.name === undefined ? "" : noticeStart(this);
    const stdout = [this.#stdout.pipe, standardStreamOf(this.#options.stdout)] as const;
    const stderr = [this.#stderr.pipe, standardStreamOf(this.#options.stderr)] as const;
    addon.prepareForTermination(this.connection.id, this.endLimit, notice, UNKNOWN_WORK, ...stdout, ...stderr);
  }

  askToEnd(deadline: number): void {
    for (const output of [this.#stdout, this.#stderr]) output.bypassStream(deadline);
    if (this.#sendShutdown) this.#sendShutdown();
    else this.kill();
  }

  pollEnd(): boolean {
    this.#isReaped ||= addon.reapWorker(this.connection.id);
    this.flushOutput();
    return this.#isReaped;
  }

  unfinished(): string {
    return this.connection.unfinished() ?? UNKNOWN_WORK;
  }

  keepAlive(isNeeded: boolean): void {
    this.#process.keepAlive(isNeeded);
  }

  /** Makes what Python printed before it answered come out before whatever the answer leads to. */
  flushOutput(): void {
    flushOutputs(this.#stdout, this.#stderr);
  }

  kill(): void {
    if (!this.#isReaped) addon.killWorker(this.connection.id);
  }
}
