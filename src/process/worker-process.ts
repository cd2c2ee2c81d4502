import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { isMainThread } from "node:worker_threads";
import { Connection } from "../connection/connection.js";
import { type Interpreter, pythonPackageDir } from "../environment/index.js";
import { messageOf, TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { endOnExit, noticeStart, type OwnedWorker, UNKNOWN_WORK } from "./ending.js";
import { flushOutputs, Output, type OutputTarget, standardStreamOf } from "./output.js";

export interface Exit {
  exitCode: number | null;
  signal: NodeJS.Signals | null;
  stderr: string;
}

export interface ProcessOptions {
  cwd: string;
  env: NodeJS.ProcessEnv | undefined;
  stdout: OutputTarget;
  stderr: OutputTarget;
  transport: "ring" | "zeromq";
  endLimit: number;
  /** Whether the worker serves other workers, and runs none of the user's code. */
  isGateway: boolean;
}

function cannotStart({ path, source }: Interpreter, cause: unknown): TensorspanError {
  const message = `Cannot start Python at ${path} (from ${source}): ${messageOf(cause)}`;
  return new TensorspanError("ERR_PYTHON_NOT_FOUND", message, { cause });
}

/** A Python process and all its descendants. Once it is ready, it keeps Node alive only when told to. */
export class WorkerProcess implements OwnedWorker {
  readonly name: string | undefined;
  readonly endLimit: number;
  readonly endsLast: boolean;
  /** The caller closes it, once the process has exited. */
  readonly connection: Connection;
  readonly pid: number;
  /** Rejects when the process could not be started at all. */
  readonly exited: Promise<Exit>;
  readonly #child: ChildProcess;
  readonly #stdout: Output;
  readonly #stderr: Output;
  readonly #options: ProcessOptions;
  #sendShutdown: (() => void) | undefined;
  #isReaped = false;

  constructor(interpreter: Interpreter, options: ProcessOptions) {
    addon.checkSpareDescriptors();
    this.connection = Connection.pair();
    this.#stdout = new Output(options.stdout, "process");
    this.#stderr = new Output(options.stderr, "process");
    this.#options = options;

    const child = this.#start(interpreter);
    this.#child = child;
    this.pid = child.pid ?? 0;
    this.name = options.isGateway ? undefined : `Python worker ${this.pid}`;
    this.endLimit = options.endLimit;
    this.endsLast = options.isGateway;
    const disown = endOnExit(this);

    const ended = new Promise<Omit<Exit, "stderr"> | Error>((resolve) => {
      child.once("exit", (exitCode, signal) => resolve({ exitCode, signal })).on("error", resolve);
    });
    this.exited = ended.then((end) => {
      this.kill();
      addon.forgetWorkerProcess(this.connection.id);
      this.#isReaped = true;
      disown();
      // A descendant that has left the worker's group may still have the control socket.
      this.connection.hangUp();
      this.#stdout.close();
      this.#stderr.close();
      if (!("exitCode" in end)) throw cannotStart(interpreter, end);
      return { ...end, stderr: this.#stderr.tail };
    });
    // A failure to start can come before anyone awaits it.
    this.exited.catch(() => {});
  }

  get usesRing(): boolean {
    return this.#options.transport === "ring";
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
    if (isNeeded) this.#child.ref();
    else this.#child.unref();
  }

  /** Makes what Python printed before it answered come out before whatever the answer leads to. */
  flushOutput(): void {
    flushOutputs(this.#stdout, this.#stderr);
  }

  kill(): void {
    if (!this.#isReaped) addon.killWorker(this.connection.id);
  }

  #start(interpreter: Interpreter): ChildProcess {
    const { cwd, transport } = this.#options;
    const env = { ...process.env, ...this.#options.env };
    const boot = join(pythonPackageDir, "tensorspan", "_boot.py");
    try {
      return addon.startWorkerProcess(this.connection.id, this.#stdout.pipe, this.#stderr.pipe, (...inherited) =>
        // A group of its own lets its children be ended with it, and keeps the terminal's Ctrl-C for Node to decide on.
        spawn(interpreter.path, ["-u", boot, transport], { cwd, env, stdio: ["ignore", ...inherited], detached: true }),
      );
    } catch (error) {
      for (const opened of [this.connection, this.#stdout, this.#stderr]) opened.close();
      // Node throws some of the reasons why a program cannot start, and emits the others.
      throw error instanceof TensorspanError ? error : cannotStart(interpreter, error);
    }
  }
}
