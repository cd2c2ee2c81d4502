import type { EndReason } from "../bridge/calls/errors.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { type Caller, type Member, nameOfTarget } from "../bridge/handles/reference.js";
import type { Stream } from "../bridge/handles/stream.js";
import type { WorkerCalls } from "../bridge/worker-calls.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { PythonWorker, type WorkerStats } from "../worker/python-worker.js";
import { CallQueue } from "./call-queue.js";
import { CallRuns, type CallSource } from "./call-runs.js";
import type { Conditions } from "./conditions.js";
import { HeldObjects } from "./held-objects.js";
import { MemoryGauge } from "./memory.js";
import type { CallRunner, PoolCall, Slot, Waiting } from "./pool-call.js";
import type { PoolSettings } from "./settings.js";
import { type PoolModules, WorkerModules } from "./worker-modules.js";

/**
 * A worker that is `"starting"` is being set up. One that is `"draining"` takes no new work but finishes what it has,
 * which includes serving its streams and handles. One that is `"ending"` has died or been closed, and has yet to go.
 */
export type WorkerState = "starting" | "ready" | "draining" | "ending";

const BEARABLE_WAIT_MS = 250;

/** What a worker needs from its pool's scheduler. */
interface WorkerHost extends CallSource {
  readonly modules: PoolModules;
  readonly conditions: Conditions;
  waitingBehind(stalled: PoolWorker): Waiting[];
}

function warnOfOldCode(call: string, pid: number): void {
  const problem = `${call} runs the code from before reload(), because its handle belongs to the old worker ${pid}.`;
  const advice = "Make the object again and release this one, or keep a model in a module, which every worker has.";
  process.emitWarning(`${problem} ${advice}`, "TensorspanWarning");
}

/** One worker of a pool, from its start to its end. It is the caller of every handle that the worker returns. */
export class PoolWorker implements Caller, CallRunner {
  readonly process: StartedWorker;
  readonly slot: Slot;
  /** The interface that `setup` gets. Its calls go straight to the worker, past the pool's queues. */
  readonly py: PythonWorker;
  readonly dispatcher: Caller;
  readonly queue = new CallQueue<Waiting>();
  readonly runs: CallRuns;
  readonly modules: WorkerModules;
  /** The handles that the pool's users have. Those that `setup` makes are not theirs. */
  readonly held = new HeldObjects(() => this.#host.conditions.recheck());
  /** Resolves once the worker takes no more calls, and those in its queue have failed. */
  readonly ended: Promise<EndReason>;
  answeredCalls = 0;
  /** The serial of the last call that the worker was given. */
  lastSerial = 0;
  /** Whether the worker has started the last call that `maxCalls` allows it, or has passed `maxMemory`. */
  isOverLimit = false;
  /** Whether the worker takes new work once it needs recycling. By default it does if that saves calls a long wait. */
  takesOvertime: boolean | undefined;
  /** Whether a reload has replaced the worker, until the user has been told that a handle still reaches it. */
  isOutdated = false;
  /** Runs once, when the worker is first found to be over a limit. */
  onOverLimit: (() => void) | undefined;
  readonly #calls: WorkerCalls;
  readonly #host: WorkerHost;
  readonly #settings: PoolSettings;
  readonly #gauge: MemoryGauge;
  #stage: Exclude<WorkerState, "ending"> = "starting";
  #startTime = 0;

  constructor(process: StartedWorker, slot: Slot, dispatcher: Caller, host: WorkerHost, settings: PoolSettings) {
    const { pid, calls } = process;
    this.process = process;
    this.slot = slot;
    this.dispatcher = dispatcher;
    this.#calls = calls;
    this.#host = host;
    this.#settings = settings;
    this.#gauge = new MemoryGauge(pid);
    this.modules = new WorkerModules(calls, this, host.modules);
    this.runs = new CallRuns(process, this, host);
    const call: Caller["call"] = (target, args, options) => this.#callDirectly(target, args, options);
    this.py = new PythonWorker({ call }, pid, () => process.close());
    this.ended = calls.ended.then((reason) => {
      while (this.queue.first) this.queue.first.failBecause(reason);
      host.conditions.recheck();
      return reason;
    });
  }

  get endReason(): EndReason | undefined {
    return this.#calls.endReason;
  }

  get isOpen(): boolean {
    return this.#calls.isOpen && this.dispatcher.isOpen;
  }

  get state(): WorkerState {
    return this.#calls.isOpen ? this.#stage : "ending";
  }

  get isServing(): boolean {
    return this.#stage !== "starting" && this.#calls.isOpen;
  }

  /** How many calls the worker has been given and has not answered, cancelled ones included. */
  get load(): number {
    return this.runs.given.size;
  }

  /** Whether the worker has a call, or one waits that no other worker can run. */
  get isBusy(): boolean {
    return this.#calls.isOpen && this.load + this.queue.size > 0;
  }

  /** Whether the worker is over a limit, or will be with the calls that it has been given. */
  get needsRecycling(): boolean {
    return this.isOverLimit || this.answeredCalls + this.load >= this.#settings.maxCalls;
  }

  /** A worker that needs recycling goes on serving while it has handles, since they would end with it. */
  get takesAnyCall(): boolean {
    if (this.#stage !== "ready") return false;
    return !this.needsRecycling || this.held.size > 0 || this.worksOvertime;
  }

  /** Milliseconds that a call may as well wait for a successor. A long call loses little by that, and could do much harm here. */
  get bearableWait(): number {
    return Math.max(BEARABLE_WAIT_MS, this.runs.lastRunTime);
  }

  get worksOvertime(): boolean {
    return this.takesOvertime ?? this.#startTime + this.modules.importTime > this.bearableWait;
  }

  beginServing(startTime: number): void {
    this.#startTime = startTime;
    this.#stage = "ready";
    this.answeredCalls = this.runs.firstId = this.modules.importTime = 0;
    this.isOverLimit = false;
  }

  beginDraining(): void {
    this.#stage = "draining";
    this.runs.recall();
  }

  takeOverSlotQueue(): void {
    for (const waiting of this.slot.queue.list()) {
      waiting.withdraw?.();
      this.queue.add(waiting);
    }
  }

  /** Resolves when the worker has gone. */
  close(reason?: EndReason): Promise<void> {
    this.runs.wasClosed ||= this.#calls.isOpen;
    return this.process.close(reason);
  }

  call(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown> {
    if (this.#stage === "starting") return this.#callDirectly(target, args, options);
    return this.dispatcher.call(target, args, options);
  }

  track(reference: number, label: string, stream: Stream | undefined): void {
    if (this.#stage !== "starting") this.held.add(reference, label, stream);
  }

  untrack(reference: number): void {
    this.held.delete(reference);
  }

  release(references: number[]): void {
    this.#calls.release(references);
    for (const reference of references) this.held.delete(reference);
    this.#host.conditions.recheck();
  }

  catchUp(): Promise<unknown> {
    return this.#callDirectly("@read", [null], undefined);
  }

  hasSentAhead(id: number): boolean {
    return this.runs.ahead?.waiting.some((ahead) => ahead.id === id) ?? false;
  }

  waitingTargets(): (string | Member)[] {
    return this.#host.waitingBehind(this).map(({ target }) => target);
  }

  enclosingCallback(): number {
    return this.#calls.enclosingCallback();
  }

  stats(): Promise<WorkerStats> {
    // The callback that the worker waits for may itself be waiting for these figures.
    return this.#calls.insideLatestCallback(() => this.py.stats());
  }

  run(call: PoolCall, within: number): void {
    this.lastSerial = call.serial;
    if (this.isOutdated && call.request.hasHandles && !String(call.target).startsWith("@")) {
      this.isOutdated = false;
      warnOfOldCode(nameOfTarget(call.target), this.py.pid);
    }
    this.runs.run(call, within);
  }

  /** Starts to import a module that the worker must have before its next call, and returns whether there was one. */
  warmUp(): boolean {
    const name = this.modules.due;
    if (name === undefined) return false;
    const id = this.modules.import(name, 0, () => this.#host.dispatch());
    this.runs.firstId ||= id;
    return true;
  }

  noteAnswer({ request: { target, options } }: PoolCall): void {
    // Were imports counted, `maxCalls: 1` would spend a worker on each.
    if (target !== "@import" && target !== "@takesList") this.answeredCalls++;
    if (options?.stream) this.held.noteStep(options.stream);
    if (this.isOverLimit) return;
    const { maxCalls, maxMemory } = this.#settings;
    const started = this.answeredCalls + this.load - (this.runs.ahead?.waiting.length ?? 0);
    this.isOverLimit = started >= maxCalls || this.#gauge.exceeds(maxMemory);
    if (this.isOverLimit) this.onOverLimit?.();
  }

  /** The call goes past those that were sent ahead, as it does past the pool's queues. */
  #callDirectly(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown> {
    this.runs.recall();
    return this.#calls.call(target, args, options, this);
  }
}
