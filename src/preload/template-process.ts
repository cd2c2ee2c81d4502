import { WorkerExitedError } from "../bridge/calls/errors.js";
import { packShutdown } from "../bridge/messages.js";
import type { Receiver, Transport } from "../bridge/transport.js";
import { parseReport, type Report } from "../connection/report.js";
import { TensorspanError } from "../errors.js";
import { awaitReady, limitProcessStart, openProcessWorker, openTransport, type SpawnPlan } from "../local/spawn.js";
import { Mutex } from "../mutex.js";
import { limitEnd } from "../process/ending.js";
import { type Launch, launchInterpreter } from "../process/launch.js";
import { WorkerProcess } from "../process/worker-process.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { ForkedProcess } from "./forked-process.js";

/** The template ends after its workers, and so needs this much more time than they get. */
const EXTRA_END_MS = 1000;

/** A process that imports modules once, and then forks workers. protocol/README.md has its messages. */
export class TemplateProcess implements Receiver {
  /** Resolves when the modules have been imported. When it rejects, nothing of the process is left. */
  readonly ready: Promise<void>;
  /** Resolves when the process has ended. */
  readonly gone: Promise<void>;
  readonly #plan: SpawnPlan;
  readonly #child: WorkerProcess;
  readonly #forked = new Map<number, ForkedProcess>();
  #transport: Transport | undefined;
  /** Gets the answer to the one request that is under way, or undefined if the template ends first. */
  #onAnswer: ((answer: Report | undefined) => void) | undefined;
  readonly #requests = new Mutex();
  #importing: string;
  #isReady = false;
  #hasEnded = false;
  /** The workers that are starting or running. */
  #workers = 0;
  #isRetired = false;

  constructor(plan: SpawnPlan, modules: readonly string[]) {
    const { interpreter, transport, cwd, options, processOptions } = plan;
    const launch = launchInterpreter({ interpreter, args: [transport, "template"], cwd, env: options.env });
    const endLimit = processOptions.endLimit + EXTRA_END_MS;
    this.#plan = plan;
    this.#importing = modules[0]!;
    this.#child = new WorkerProcess(launch, { ...processOptions, endLimit, servesWorkers: true });
    this.gone = this.#child.exited.catch(() => {}).then(() => this.#cleanUp());
    this.ready = this.#import(modules);
    this.ready.catch(() => {});
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Forks a worker, whose process gets `env`. The result is undefined if the template died before it could. */
  async fork(env: Record<string, string>): Promise<StartedWorker | undefined> {
    this.#workers++;
    let child: WorkerProcess | undefined;
    try {
      await this.ready;
      // A template that does not answer is of no more use.
      child = await this.#requests.run(() =>
        limitProcessStart(this.#requestFork(env), () => this.#child.kill(), this.#plan),
      );
      return child && (await limitProcessStart(awaitReady(child, this.#plan), () => child?.kill(), this.#plan));
    } finally {
      void Promise.allSettled([child?.exited]).then(() => {
        this.#workers--;
        this.#endIfUnused();
      });
    }
  }

  /** Has the template end once its workers have, and resolves when it has ended. */
  retire(): Promise<void> {
    if (!this.#isRetired) {
      this.#isRetired = true;
      this.#endIfUnused();
    }
    return this.gone;
  }

  /** Gives up on the imports, unless they are over. */
  interrupt(): void {
    if (!this.#isReady) this.#child.kill();
  }

  receive(_: unknown, source: Buffer, start: number, end: number): void {
    const report = parseReport(source.toString("utf8", start, end));
    const { importing, exited, status } = report;
    if (typeof importing === "string") {
      this.#importing = importing;
    } else if (typeof exited === "number") {
      this.#forked.get(exited)?.onExited(Number(status));
      this.#forked.delete(exited);
    } else {
      this.#answer(report);
    }
  }

  endBatch(): void {}

  fail(): void {
    this.#child.kill();
  }

  #answer(answer: Report | undefined): void {
    const onAnswer = this.#onAnswer;
    this.#onAnswer = undefined;
    onAnswer?.(answer);
  }

  #send(message: object): void {
    this.#transport?.send(undefined, Buffer.from(JSON.stringify(message)));
  }

  /** Only the interpreter's start has a time limit. A model may take any time to load, as in a pool's `setup`. */
  async #import(preload: readonly string[]): Promise<void> {
    const child = this.#child;
    const opening = openTransport(child, this.#plan.interpreter, "ring");
    const transport = await limitProcessStart(opening, () => child.kill(), this.#plan);
    const answer = await new Promise<Report | undefined>((resolve) => {
      if (this.#hasEnded) return resolve(undefined);
      this.#onAnswer = resolve;
      this.#transport = transport;
      transport.listen(this);
      this.#send({ preload, holdsLogs: this.#plan.options.onLog !== undefined });
    });
    if (!answer || this.#hasEnded) {
      child.connection.close();
      throw new WorkerExitedError(await child.exited, ` while preloading "${this.#importing}"`);
    }
    child.flushOutput();
    if (answer.failed) return await this.#throwFailure(transport);
    this.#isReady = true;
    child.allowOrderlyEnd(() => transport.sendControl(packShutdown()));
    child.keepAlive(false);
  }

  /** A template whose imports have failed serves as a worker, so that its exception crosses as any other does. */
  async #throwFailure(transport: Transport): Promise<void> {
    this.#transport = undefined;
    const worker = await openProcessWorker(this.#child, transport, this.#plan);
    try {
      await worker.calls.call("tensorspan._preload.template:raise_failure", []);
    } finally {
      await worker.close();
    }
  }

  /** The template reads one request at a time, so that its socket always has room for the descriptors. */
  async #requestFork(env: Record<string, string>): Promise<WorkerProcess | undefined> {
    if (this.#hasEnded) return undefined;
    let forked!: ForkedProcess;
    const launch: Launch = (...ends) => (forked = new ForkedProcess(this.#child.connection.id, ...ends));
    const child = new WorkerProcess(launch, this.#plan.processOptions);
    const answer = await new Promise<Report | undefined>((resolve) => {
      // The report of the worker's exit may be the very next frame.
      this.#onAnswer = (report) => {
        if (typeof report?.forked === "number") {
          forked.onForked(report.forked);
          this.#forked.set(report.forked, forked);
        }
        resolve(report);
      };
      this.#child.keepAlive(true);
      this.#send({ env });
    });
    this.#child.keepAlive(false);
    if (child.pid !== 0) return child;
    forked.onTemplateEnded();
    await child.exited;
    child.connection.close();
    if (!answer) return undefined;
    throw new TensorspanError(
      "ERR_SYSTEM",
      `The pool's template process cannot fork a worker: ${String(answer.cannotFork)}.`,
    );
  }

  #endIfUnused(): void {
    if (!this.#isRetired || this.#workers > 0 || this.#hasEnded) return;
    if (!this.#isReady) return this.#child.kill();
    this.#child.keepAlive(true);
    this.#transport?.sendControl(packShutdown());
    void limitEnd(this.#child, this.gone, "ignore");
  }

  #cleanUp(): void {
    this.#hasEnded = true;
    // This delivers the last reports of exits.
    this.#transport?.close();
    for (const forked of this.#forked.values()) forked.onTemplateEnded();
    this.#forked.clear();
    this.#answer(undefined);
    if (this.#transport) this.#child.connection.close();
  }
}
