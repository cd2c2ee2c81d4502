import { performance } from "node:perf_hooks";
import { Block } from "../bridge/blocks/block.js";
import { countOwnCall, findEnclosing, type RunningCallback } from "../bridge/callbacks.js";
import { concludeCall } from "../bridge/calls/conclude.js";
import { startTrace, type Trace } from "../bridge/calls/diagnostics.js";
import type { EndReason } from "../bridge/calls/errors.js";
import { Failure } from "../bridge/calls/failure.js";
import { type Caller, type Member, nameOfTarget } from "../bridge/handles/reference.js";
import { TensorspanError } from "../errors.js";
import { type Link, LinkedList } from "../linked-list.js";
import { endLimitOf } from "../process/ending.js";
import { type CallRunner, PoolCall, type PoolRequestOptions, type Request, type Unsettled } from "./pool-call.js";
import { PoolWorker } from "./pool-worker.js";
import { prepareRequest } from "./request.js";
import { Scheduler } from "./scheduler.js";
import type { PoolSettings } from "./settings.js";

/** A running callback, by its worker and its id there. */
export interface WorkerCallback {
  worker: CallRunner;
  id: number;
}

const ITERATION_STEPS = new Set<unknown>(["@start", "@next", "@close"]);

/** A `py.with` block may read and iterate the objects of other workers, which have no need of its manager's state. */
const READS = new Set<unknown>(["@read", "@iterate", ...ITERATION_STEPS]);

function outsideBlock({ target }: Request): Failure {
  const problem = `${nameOfTarget(target)} needs an object in another worker of the pool than its py.with block's manager`;
  const advice =
    "Make the manager in that object's worker, as with await pool.eval`(${object}, ${torch}.no_grad())[1]`.";
  return new Failure(
    new TensorspanError("ERR_UNSUPPORTED", `${problem}, so it would run outside the manager. ${advice}`),
  );
}

/** Takes a pool's calls: it refuses each, runs it inside a callback or hands it to the scheduler, and sees it settle. */
export class Dispatcher implements Caller {
  readonly scheduler: Scheduler;
  /** Why no worker is left or on its way. Calls are refused while this is set. */
  outage: EndReason | undefined;
  /** Milliseconds for which a stream's reader may pause while the pool waits for that stream to end. */
  streamPatience: number;
  readonly #settings: PoolSettings;
  readonly #unsettled = new LinkedList<Unsettled>();
  /** For each unsettled call that was made inside a callback, that callback's place in `#waitingCallbacks`. */
  readonly #madeInside = new Map<Unsettled, Link<WorkerCallback>>();
  readonly #waitingCallbacks = new WeakMap<CallRunner, LinkedList<WorkerCallback>>();
  /** This timer keeps Node alive for a call that waits while no worker is busy, as during a restart. */
  readonly #keepAliveTimer = setInterval(() => {}, 2 ** 30).unref();
  #keepAliveHolds = 0;
  #endReason: EndReason | undefined;
  #isStopped = false;

  constructor(settings: PoolSettings) {
    this.#settings = settings;
    this.scheduler = new Scheduler(settings);
    this.streamPatience = endLimitOf(settings.gracePeriod);
  }

  get isOpen(): boolean {
    return !this.#isStopped;
  }

  /** Why the pool takes no new work, from when it begins to close. */
  get endReason(): EndReason | undefined {
    return this.#endReason;
  }

  /** `isBounded` says whether `maxQueue` applies. It is false for code that limits its own calls. */
  call(
    target: string | Member,
    args: readonly unknown[],
    options?: PoolRequestOptions,
    // An iteration has back-pressure of its own, and one refusal would end it.
    isBounded = !ITERATION_STEPS.has(target),
  ): Promise<unknown> {
    const trace = startTrace(target);
    if (trace) return trace.around(() => this.#call(target, args, options, isBounded, trace));
    return this.#call(target, args, options, isBounded, undefined);
  }

  /** The dispatcher's only handles are modules, and Python keeps an imported module anyway. */
  release(): void {}

  /** Throws if the pool is closed or has no workers. `continuesWork` is for a call that earlier work needs in order to finish. */
  checkOpen(target: string | Member, continuesWork: boolean): void {
    const reason = this.#isStopped || !continuesWork ? (this.#endReason ?? this.outage) : undefined;
    if (reason) throw reason(nameOfTarget(target), false);
  }

  /** Whether the latest call to be remembered is one too many for the queue. */
  isFull(requiredWorker: CallRunner | undefined): boolean {
    const { scheduler } = this;
    // Whatever is queued is unsettled or in a turn, so the queues need counting only when many are.
    return this.#unsettled.size + scheduler.callsInTurns > this.#settings.maxQueue && scheduler.isFull(requiredWorker);
  }

  /** The error for a call that would be one more than `maxQueue`. */
  queueFull(target: string | Member): TensorspanError {
    const problem = `The pool's queue is full (maxQueue is ${this.#settings.maxQueue})`;
    const message = `${problem}, so ${nameOfTarget(target)} was refused. Try again later, or use map().`;
    return new TensorspanError("ERR_QUEUE_FULL", message);
  }

  /** Until `forget`, the call keeps Node alive, `drain` waits for it, and `stop` fails it. */
  remember(call: Unsettled): void {
    if (call.unsettledLink) return;
    call.unsettledLink = this.#unsettled.add(call);
    if (this.#unsettled.size === 1) this.#holdNode(1);
  }

  readonly forget = (call: Unsettled): void => {
    const link = this.#madeInside.size === 0 ? undefined : this.#madeInside.get(call);
    if (link) {
      this.#waitingCallbacksOf(link.value.worker).remove(link);
      this.#madeInside.delete(call);
    }
    if (call.unsettledLink && this.#unsettled.remove(call.unsettledLink) && this.#unsettled.size === 0)
      this.#holdNode(-1);
    call.unsettledLink = undefined;
    this.scheduler.conditions.recheck();
  };

  async keepingNodeAlive<Result>(work: Promise<Result>): Promise<Result> {
    this.#holdNode(1);
    try {
      return await work;
    } finally {
      this.#holdNode(-1);
    }
  }

  /** Refuses new calls, and stops once all earlier ones have settled and their streams have ended. Call it once. */
  drain(reason: EndReason): Promise<void> {
    this.#endReason ??= reason;
    const { conditions, workers } = this.scheduler;
    const since = performance.now();
    const isBeingRead = (worker: PoolWorker): boolean =>
      worker.isOpen && worker.held.isBeingRead(this.streamPatience, since);
    const isDrained = (): boolean => this.#unsettled.size === 0 && ![...workers].some(isBeingRead);
    return this.keepingNodeAlive(conditions.until(isDrained, () => this.stop(reason)));
  }

  /** Fails every call, now and later. */
  stop(reason: EndReason): void {
    this.#endReason ??= reason;
    this.#isStopped = true;
    clearInterval(this.#keepAliveTimer);
    this.failAll(reason);
    this.scheduler.conditions.recheck();
  }

  failAll(reason: EndReason): void {
    for (const call of Array.from(this.#unsettled)) call.failBecause(reason);
  }

  /** The callback of one of the pool's workers that the current code runs inside. */
  enclosingCallback(): WorkerCallback | undefined {
    const callback = findEnclosing(this.#takesCalls);
    return callback?.caller instanceof PoolWorker ? { worker: callback.caller, id: callback.id } : undefined;
  }

  /** Runs a new call at once, queues it, or refuses it. */
  admit(call: PoolCall, enclosing: WorkerCallback | undefined, isBounded: boolean, block: Block | undefined): void {
    const { requiredWorker, slot, target, options } = call.request;
    // While the call was encoded, a getter among its arguments may have aborted its signal or closed its worker.
    if (options?.signal?.aborted) return call.cancel(new Failure(options.signal.reason, false));
    const endReason = this.#isStopped ? this.#endReason : (requiredWorker ?? slot)?.endReason;
    if (endReason) return call.failBecause(endReason, false);

    const isInBlock = block !== undefined && Object.is(block.worker, requiredWorker);
    if (block && !isInBlock && !READS.has(target) && target !== this.#settings.source.copier?.offer) {
      return call.cancel(outsideBlock(call.request));
    }

    if (enclosing && (requiredWorker || !slot)) {
      const callback = this.#callbackToRunIn(requiredWorker, enclosing);
      // Other calls may go ahead through the callbacks that are listed, and must not get into a block that way.
      if (!isInBlock) this.#madeInside.set(call, this.#waitingCallbacksOf(enclosing.worker).add(enclosing));
      if (callback) return callback.worker.run(call, callback.id);
    }

    const { scheduler } = this;
    if (isBounded && !enclosing && this.isFull(requiredWorker)) return call.cancel(new Failure(this.queueFull(target)));
    scheduler.enqueue(call, requiredWorker ?? slot);
    scheduler.dispatch();
  }

  async #call(
    target: string | Member,
    args: readonly unknown[],
    options: PoolRequestOptions | undefined,
    isBounded: boolean,
    trace: Trace | undefined,
  ): Promise<unknown> {
    options?.signal?.throwIfAborted();
    const enclosing = this.enclosingCallback();
    if (this.#endReason ?? this.outage) this.checkOpen(target, enclosing !== undefined || ITERATION_STEPS.has(target));
    const block = Block.around(this, options);
    let call: PoolCall;
    try {
      const request = prepareRequest(this, this.#settings.source.copier, target, args, options, trace);
      // A callback's call runs at once or not at all, so it cannot wait for a slot's next worker.
      if (enclosing && request.slot?.worker) request.requiredWorker = request.slot.worker;
      if (block?.worker instanceof PoolWorker && !request.slot) request.requiredWorker ??= block.worker;
      call = new PoolCall(request, this.forget, options?.partOf?.serial);
    } catch (error) {
      // The encoder's frames would fill V8's ten, and leave the user's line out of the stack.
      throw new Failure(error).toThrow();
    }
    this.remember(call);
    const untrack = block?.track((failure) => call.cancel(failure));
    this.admit(call, enclosing, isBounded, block);
    const uncount = countOwnCall();
    const outcome = await call.outcome;
    uncount?.();
    untrack?.();
    return concludeCall(outcome, trace);
  }

  /** A worker that is starting takes the calls of a replay's callback, as the workers did that got the broadcast. */
  readonly #takesCalls = ({ caller }: RunningCallback): boolean =>
    caller instanceof PoolWorker && caller.dispatcher === this && (caller.isServing || caller.isBusy);

  #holdNode(change: 1 | -1): void {
    this.#keepAliveHolds += change;
    if (this.#keepAliveHolds === 0) this.#keepAliveTimer.unref();
    else this.#keepAliveTimer.ref();
  }

  /** Finds the callback in which a call made inside `enclosing` must run at once, since in a queue it might wait for ever. */
  #callbackToRunIn(requiredWorker: CallRunner | undefined, enclosing: WorkerCallback): WorkerCallback | undefined {
    if (!requiredWorker || requiredWorker === enclosing.worker) return enclosing;
    // Callbacks of several workers may enclose the call, and `enclosing` is only one of them.
    const id = requiredWorker.enclosingCallback();
    if (id !== 0) return { worker: requiredWorker, id };
    // The required worker may in turn be waiting for the enclosing one, through a callback of its own.
    return this.#waitingCallbacksOf(requiredWorker).last?.value;
  }

  #waitingCallbacksOf(worker: CallRunner): LinkedList<WorkerCallback> {
    let callbacks = this.#waitingCallbacks.get(worker);
    if (!callbacks) this.#waitingCallbacks.set(worker, (callbacks = new LinkedList()));
    return callbacks;
  }
}
