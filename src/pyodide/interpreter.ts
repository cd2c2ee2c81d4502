import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { Control } from "../protocol.js";
import { packageRoot } from "../environment/paths.js";
import { addon } from "../native/addon.js";
import { checkSpareDescriptors } from "../process/descriptors.js";
import { endOnExit, type OwnedWorker } from "../process/ending.js";
import { flushOutputs, Output, type OutputTarget } from "../process/output.js";
import type { Exit } from "../process/worker-process.js";
import { pack } from "../values/msgpack.js";
import type { Frame, Progress, ThreadData, Wiring } from "./messages.js";
import { ThreadTransport } from "./transport.js";

export type InterpreterSettings = Omit<ThreadData, keyof Wiring | "stdout" | "stderr"> &
  Record<"stdout" | "stderr", OutputTarget>;

/** A thread that runs Pyodide. It keeps Node alive while a call is pending, and while it is ending. */
export class InterpreterThread implements OwnedWorker {
  readonly name = "A Pyodide worker";
  readonly endLimit: number;
  readonly transport = new ThreadTransport((isBusy) => this.#keepAlive(isBusy));
  /** Resolves after the last of its frames and of its output. */
  readonly exited: Promise<Exit>;
  progress: Progress = { stage: "starting" };
  readonly #worker: Worker;
  readonly #stdout: Output;
  readonly #stderr: Output;
  #hasAnswered = false;
  #isEnding = false;
  #wasKilled = false;

  constructor(settings: InterpreterSettings, endLimit: number) {
    this.endLimit = endLimit;
    checkSpareDescriptors();
    const [stdout, stderr] = [addon.openPipe(), addon.openPipe()];
    this.#stdout = new Output(stdout[0], settings.stdout);
    this.#stderr = new Output(stderr[0], settings.stderr);
    const closePipes = (): void => {
      for (const output of [this.#stdout, this.#stderr]) output.close();
      for (const pipe of [stdout, stderr]) addon.closeDescriptor(pipe[1]);
    };
    const { wiring } = this.transport;
    const workerData: ThreadData = { ...settings, ...wiring, stdout: stdout[1], stderr: stderr[1] };
    try {
      this.#worker = new Worker(join(packageRoot, "src/pyodide/thread.js"), {
        workerData,
        transferList: [wiring.frames, wiring.control],
        // It needs no loader, and a flag such as --input-type would keep it from starting.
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
    this.#worker.on("message", (message: Frame | Progress) => {
      if ("stage" in message) return void (this.progress = message);
      this.#hasAnswered = true;
      this.transport.deliver(message);
    });
    const disown = endOnExit(this);
    this.exited = new Promise((resolve) => {
      this.#worker.once("exit", (code) => {
        disown();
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
    // One that is still starting has nothing to finish.
    if (this.#hasAnswered) this.transport.sendControl(pack([Control.shutdown]));
    else this.kill();
  }

  pollEnd(): boolean {
    const hasEnded = this.#wasKilled || this.transport.hasThreadEnded;
    this.flushOutput();
    return hasEnded;
  }

  unfinished(): string {
    const [runningCall] = this.transport.wiring.status;
    return `${runningCall ? "the running call, any exit handlers" : "an exit handler"}, the flushing of open files`;
  }

  /** Keeps Node alive until it has ended. */
  awaitEnd(): void {
    this.#isEnding = true;
    this.#worker.ref();
  }

  kill(): void {
    if (this.#wasKilled) return;
    this.#wasKilled = true;
    this.awaitEnd();
    void this.#worker.terminate();
  }

  #keepAlive(isBusy: boolean): void {
    if (isBusy || this.#isEnding) this.#worker.ref();
    else this.#worker.unref();
  }
}
