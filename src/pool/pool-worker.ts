import type { EndReason } from "../bridge/calls/errors.js";
import { Failure } from "../bridge/calls/failure.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { memberOf } from "../bridge/handles/proxy.js";
import type { Caller, Member, Reference } from "../bridge/handles/reference.js";
import type { EncodeCall, PendingCall, WorkerCalls } from "../bridge/worker-calls.js";
import { TensorspanError } from "../errors.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { PythonWorker, type WorkerStats } from "../worker/python-worker.js";
import { CallQueue } from "./call-queue.js";
import { MemoryGauge } from "./memory.js";
import { PoolModule } from "./module.js";
import type { ObjectCopy } from "./object-copy.js";
import type { CallRunner, PoolCall } from "./pool-call.js";
import type { PoolSettings } from "./settings.js";

/** What a worker needs from its pool's dispatcher. */
interface CallSource extends Caller {
  dispatch(): void;
  requeue(call: PoolCall): void;
}

const recycled: EndReason = (call) =>
  new TensorspanError("ERR_WORKER_CLOSED", `The pool recycled this worker, so ${call} cannot run.`);

function isCrash(outcome: unknown): boolean {
  return (
    outcome instanceof Failure && outcome.error instanceof TensorspanError && outcome.error.code === "ERR_WORKER_EXITED"
  );
}

/** One worker of a pool, from its start to its end. It is the caller of every handle that the worker returns. */
export class PoolWorker implements Caller, CallRunner {
  /** The interface that `setup` gets. Its calls go straight to the worker, past the pool's queues. */
  readonly py: PythonWorker;
  readonly dispatcher: CallSource;
  readonly queue = new CallQueue<PoolCall>();
  /** Resolves once the worker takes no more calls, and those in its queue have failed. */
  readonly ended: Promise<EndReason>;
  /** How many calls the worker has been given and has not answered, cancelled ones included. */
  load = 0;
  answeredCalls = 0;
  /** The serial of the last call that the worker was given. */
  lastSerial = 0;
  /** Whether the pool ended the worker on purpose. */
  wasRecycled = false;
  readonly #worker: StartedWorker;
  readonly #calls: WorkerCalls;
  readonly #settings: PoolSettings;
  readonly #gauge: MemoryGauge;
  readonly #modules = new Map<string, Reference>();
  /** The handles that the pool's users have. It is undefined during set-up, whose handles are not theirs. */
  #handles: Set<number> | undefined;
  #isOverMemory = false;

  constructor(worker: StartedWorker, dispatcher: CallSource, settings: PoolSettings) {
    const { pid, calls } = worker;
    this.#worker = worker;
    this.#calls = calls;
    this.dispatcher = dispatcher;
    this.#settings = settings;
    this.#gauge = new MemoryGauge(pid);
    const call: Caller["call"] = (target, args, options) => calls.call(target, args, options, this);
    this.py = new PythonWorker({ call }, pid, () => worker.close());
    this.ended = calls.ended.then((reason) => {
      while (this.queue.first) this.queue.first.failBecause(reason);
      return reason;
    });
  }

  get endReason(): EndReason | undefined {
    return this.#calls.endReason;
  }

  get isOpen(): boolean {
    return this.#calls.isOpen && this.dispatcher.isOpen;
  }

  /** Whether the worker has been set up, and has not ended. */
  get isReady(): boolean {
    return this.#handles !== undefined && this.#calls.isOpen;
  }

  get needsRecycling(): boolean {
    return this.#isOverMemory || this.answeredCalls + this.load >= this.#settings.maxCalls;
  }

  /** A worker that needs recycling goes on serving while it has handles, since they would end with it. */
  get takesAnyCall(): boolean {
    return !this.needsRecycling || Boolean(this.#handles?.size);
  }

  finishSetup(): void {
    this.#handles = new Set();
  }

  call(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown> {
    return this.#handles ? this.dispatcher.call(target, args, options) : this.#calls.call(target, args, options, this);
  }

  track(reference: number): void {
    this.#handles?.add(reference);
  }

  release(references: number[]): void {
    this.#calls.release(references);
    for (const reference of references) this.#handles?.delete(reference);
    this.#recycleIfDue();
  }

  catchUp(): Promise<unknown> {
    return this.#calls.call("@read", [null]);
  }

  enclosingCallback(): number {
    return this.#calls.enclosingCallback();
  }

  stats(): Promise<WorkerStats> {
    // The callback that the worker waits for may itself be waiting for these figures.
    return this.#calls.insideLatestCallback(() => this.py.stats());
  }

  run(call: PoolCall, within: number): void {
    call.withdraw?.();
    this.load++;
    this.lastSerial = call.serial;
    this.#advance(call, within);
  }

  /** Takes a call's next step: importing one of its modules, copying one of its objects, or sending the call itself. */
  #advance(call: PoolCall, within: number): void {
    const { modules, copies } = call.request;
    try {
      for (const { name } of modules) if (!this.#modules.has(name)) return this.#import(call, within, name);
      for (const copy of copies?.values() ?? []) if (!copy.reference) return void this.#copy(call, within, copy);
      this.#send(call, within);
    } catch (error) {
      this.load--;
      call.settle(new Failure(error));
      // After an import, nothing else would give the worker its next call.
      queueMicrotask(() => this.dispatcher.dispatch());
    }
  }

  #import(call: PoolCall, within: number, name: string): void {
    const resolve = (outcome: unknown): void => {
      const reference = memberOf(outcome)?.reference;
      if (reference) {
        this.#handles?.delete(reference.id);
        this.#modules.set(name, reference);
        return this.#advance(call, within);
      }
      if (this.#calls.isOpen) return this.#finish(call, outcome);
      this.dispatcher.requeue(call);
    };
    this.#submit(call, { target: "@import", resolve }, (outgoing, id) =>
      outgoing.encodeCall(id, within, "@import", [name], { result: "handle" }),
    );
  }

  /** The call counts toward the load meanwhile, so that later calls on this worker's handles do not overtake it. */
  async #copy(call: PoolCall, within: number, copy: ObjectCopy): Promise<void> {
    // Settling the call abandons the copy, which ends this wait.
    call.withdraw = undefined;
    const args = await copy.takeArgs;
    if (this.endReason) return call.failBecause(this.endReason);
    if (call.isSettled || args instanceof Failure) return this.#finish(call, args);
    const resolve = (outcome: unknown): void => {
      copy.reference = memberOf(outcome)?.reference;
      if (copy.reference) this.#advance(call, within);
      else this.#finish(call, outcome);
    };
    this.#submit(call, { target: call.request.target, resolve }, (outgoing, id) =>
      outgoing.encodeCall(id, within, copy.takeTarget, args, { result: "handle" }),
    );
  }

  #send(call: PoolCall, within: number): void {
    const { target, options, encoded, trace, requiredWorker, copies } = call.request;
    const resolve = (outcome: unknown): void => {
      if (this.#calls.isOpen) return this.#finish(call, outcome);
      // A closed worker may still start what it was sent, so only a dead one's status proves anything.
      if (requiredWorker || !isCrash(outcome) || encoded.hasUsedIterable) return call.settle(outcome);
      if ((within === 0 && this.#calls.wasQueued(sentId)) || call.retriesLeft-- > 0) this.dispatcher.requeue(call);
      else call.settle(outcome);
    };
    const idOf = (reference: Reference): number => {
      if (reference instanceof PoolModule) return this.#modules.get(reference.name)!.id;
      const { caller, id } = copies?.get(reference)?.reference ?? reference;
      return caller === this ? id : 0;
    };
    trace?.send(this.#worker.pid, false);
    const sentId = this.#submit(call, { target, options, scope: call.scope, trace, resolve }, (outgoing, id) =>
      encoded.toMessage(outgoing, id, within, idOf, call.retriesLeft > 0),
    );
  }

  /** Sends one step of a call to the worker, and returns the step's id. Withdrawing the call then cancels that step. */
  #submit(
    call: PoolCall,
    step: Pick<PendingCall, "target" | "resolve"> & Partial<PendingCall>,
    encode: EncodeCall,
  ): number {
    const { target, options, scope, trace, resolve } = step;
    const onCancelAnswered = (): void => this.#finish(call, undefined);
    const id = this.#calls.submit({ target, options, caller: this, scope, trace, resolve, onCancelAnswered }, encode);
    call.withdraw = () => this.#calls.cancel(id);
    return id;
  }

  #finish(call: PoolCall, outcome: unknown): void {
    this.load--;
    // Were imports counted, `maxCalls: 1` would spend a worker on each.
    if (call.request.target !== "@import") this.answeredCalls++;
    this.#isOverMemory ||= this.#gauge.exceeds(this.#settings.maxMemory);
    call.settle(outcome);
    this.#recycleIfDue();
    this.dispatcher.dispatch();
  }

  #recycleIfDue(): void {
    if (!this.isReady || this.takesAnyCall || this.wasRecycled) return;
    // The worker must not be closed during the delivery of one of its messages.
    queueMicrotask(() => {
      if (!this.isReady || this.takesAnyCall || this.load > 0 || this.queue.size > 0) return;
      this.wasRecycled = true;
      void this.#worker.close(recycled);
    });
  }
}
