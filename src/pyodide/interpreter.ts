import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { packShutdown } from "../bridge/messages.js";
import { packageRoot } from "../environment/paths.js";
import { addon } from "../native/addon.js";
import { endOnExit, type OwnedWorker } from "../process/ending.js";
import { flushOutputs, Output, type OutputTarget } from "../process/output.js";
import type { Exit } from "../process/worker-process.js";
import type { Progress, ThreadData, ThreadChannels } from "./messages.js";
import { ThreadTransport } from "./transport.js";

export type InterpreterSettings = Omit<ThreadData, keyof ThreadChannels | "stdout" | "stderr"> &
  Record<"stdout" | "stderr", OutputTarget>;

/** A thread that runs Pyodide. It keeps Node alive while a call is pending, and when it is told to. */
export class InterpreterThread implements OwnedWorker {
  readonly name = "A Pyodide worker";
  readonly endLimit: number;
  readonly transport = new ThreadTransport((isBusy) => this.#setBusy(isBusy));
  /** Resolves after the last of the thread's frames and of its output. */
  readonly exited: Promise<Exit>;
  progress: Progress = { stage: "starting" };
  readonly #worker: Worker;
  readonly #stdout: Output;
  readonly #stderr: Output;
  #hasAnswered = false;
  #isBusy = false;
  #isKeptAlive = false;
  #wasKilled = false;

  constructor(settings: InterpreterSettings, endLimit: number) {
    this.endLimit = endLimit;
    addon.checkSpareDescriptors();
    this.#stdout = new Output(settings.stdout, "thread");
    this.#stderr = new Output(settings.stderr, "thread");
    const closePipes = (): void => {
      for (const output of [this.#stdout, this.#stderr]) output.close();
    };
    const { channels } = this.transport;
    const workerData: ThreadData = {
      ...settings,
      ...channels,
      stdout: addon.pipeWriterForThread(this.#stdout.pipe),
      stderr: addon.pipeWriterForThread(this.#stderr.pipe),
    };
    try {
      this.#worker = new Worker(join(packageRoot, "src/pyodide/thread.js"), {
        workerData,
        transferList: [channels.frames, channels.control],
        // The thread needs no loader, and a flag such as --input-type would keep it from starting.
        execArgv: [],
        // Python guards only its own stack. With the default, deep recursion in C overflows V8's first, which is fatal.
        resourceLimits: { stackSizeMb: 256 },
      });
    } catch (error) {
      closePipes();
      throw error;
    }
    let uncaught = "";
    this.#worker.on("error", (error) => (uncaught = `${String(error)}\n`));
    this.#worker.on("message", (message: "frames" | Progress) => {
      if (message !== "frames") return void (this.progress = message);
      this.#hasAnswered = true;
      this.transport.deliverUnread();
    });
    const stopEndingOnExit = endOnExit(this);
    this.exited = new Promise((resolve) => {
      this.#worker.once("exit", (code) => {
        this.transport.deliverRest();
        stopEndingOnExit();
        closePipes();
        resolve({ exitCode: this.#wasKilled ? null : code, signal: null, stderr: this.#stderr.tail + uncaught });
      });
    });
  }

  flushOutput(): void {
    flushOutputs(this.#stdout, this.#stderr);
  }

  askToEnd(deadline: number): void {
    for (const output of [this.#stdout, this.#stderr]) output.bypassStream(deadline);
    // A thread that is still starting has nothing to finish.
    if (this.#hasAnswered) this.transport.sendControl(packShutdown());
    else this.kill();
  }

  pollEnd(): boolean {
    const hasEnded = this.#wasKilled || this.transport.hasThreadEnded;
    this.flushOutput();
    return hasEnded;
  }

  unfinished(): string {
    const { running } = this.transport.status;
    return `${running ? "the running call, any exit handlers" : "an exit handler"}, the flushing of open files`;
  }

  keepAlive(isNeeded: boolean): void {
    this.#isKeptAlive = isNeeded;
    this.#setBusy(this.#isBusy);
  }

  kill(): void {
    if (this.#wasKilled) return;
    this.#wasKilled = true;
    this.keepAlive(true);
    void this.#worker.terminate();
  }

  #setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (isBusy || this.#isKeptAlive) this.#worker.ref();
    else this.#worker.unref();
  }
}
