import { Block, type BlockOwner } from "../bridge/blocks/block.js";
import { concludeCall } from "../bridge/calls/conclude.js";
import type { EndReason } from "../bridge/calls/errors.js";
import { Failure } from "../bridge/calls/failure.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { type Caller, type Member, nameOfTarget } from "../bridge/handles/reference.js";
import { TensorspanError } from "../errors.js";
import { type Link, LinkedList } from "../linked-list.js";
import { CallQueue } from "./call-queue.js";
import { type CallRunner, PoolCall, type Request } from "./pool-call.js";
import { PoolWorker } from "./pool-worker.js";
import { prepareRequest } from "./request.js";
import type { PoolSettings } from "./settings.js";

/** A running callback, by its worker and its id there. */
interface WorkerCallback {
  worker: CallRunner;
  id: number;
}

/** `maxQueue` spares these steps, since an iteration has back-pressure of its own and one refusal would end it. */
const ITERATION_STEPS = new Set<unknown>(["@start", "@next", "@close"]);

/** A `py.with` block may read and iterate the objects of other workers, which have no need of its manager's state. */
const READS = new Set<unknown>(["@read", "@iterate", ...ITERATION_STEPS]);

/** Prefers the lighter load, then a worker that needs no recycling, and then the one that got its last call earlier. */
function isBetter(worker: PoolWorker, other: PoolWorker): boolean {
  const order = worker.load - other.load || Number(worker.needsRecycling) - Number(other.needsRecycling);
  return (order || worker.lastSerial - other.lastSerial) < 0;
}

function outsideBlock({ target }: Request): Failure {
  const problem = `${nameOfTarget(target)} needs an object in another worker of the pool than its py.with block's manager`;
  const advice =
    "Make the manager in that object's worker, as with await pool.eval`(${object}, ${torch}.no_grad())[1]`.";
  return new Failure(
    new TensorspanError("ERR_UNSUPPORTED", `${problem}, so it would run outside the manager. ${advice}`),
  );
}

/** Decides which worker runs each call, and when. A call waits in a queue until a worker has room for it. */
export class Dispatcher implements Caller, BlockOwner {
  /** The workers that have been set up, some of which may have just ended. */
  readonly workers = new Set<PoolWorker>();
  readonly #settings: PoolSettings;
  /** The waiting calls that any worker can run. */
  readonly #queue = new CallQueue<PoolCall>();
  readonly #unsettled = new Set<PoolCall>();
  /** For each unsettled call that was made inside a callback, that callback's place in `#waitingCallbacks`. */
  readonly #madeInside = new Map<PoolCall, Link<WorkerCallback>>();
  readonly #waitingCallbacks = new WeakMap<CallRunner, LinkedList<WorkerCallback>>();
  /** This timer keeps Node alive for a call that waits while no worker is busy, as during a restart. */
  readonly #keepAliveTimer = setInterval(() => {}, 2 ** 30).unref();
  #onDrained: (() => void) | undefined;
  #endReason: EndReason | undefined;
  #isStopped = false;

  constructor(settings: PoolSettings) {
    this.#settings = settings;
  }

  get isOpen(): boolean {
    return this.#endReason === undefined;
  }

  get queued(): number {
    let count = this.#queue.size;
    for (const worker of this.workers) count += worker.queue.size;
    return count;
  }

  /** `isBounded` says whether `maxQueue` applies. It is false for code that limits its own calls. */
  async call(
    target: string | Member,
    args: readonly unknown[],
    options?: RequestOptions,
    isBounded = !ITERATION_STEPS.has(target),
  ): Promise<unknown> {
    options?.signal?.throwIfAborted();
    const enclosing = this.#enclosingCallback();
    // A call that is being drained may need its callbacks' calls in order to finish.
    if (this.#endReason && (this.#isStopped || !enclosing)) throw this.#endReason(nameOfTarget(target), false);
    const block = Block.around(this, options);
    let call: PoolCall;
    try {
      const request = prepareRequest(this, this.#settings.source.copier, target, args, options);
      if (block?.worker instanceof PoolWorker) request.requiredWorker ??= block.worker;
      call = new PoolCall(request, this.#forget);
    } catch (error) {
      // The encoder's frames would fill V8's ten, and leave the user's line out of the stack.
      throw new Failure(error).toThrow();
    }
    if (this.#unsettled.add(call).size === 1) this.#keepAliveTimer.ref();
    const untrack = block?.track((failure) => call.cancel(failure));
    this.#admit(call, enclosing, isBounded, block);
    const outcome = await call.outcome;
    untrack?.();
    return concludeCall(outcome, call.request.trace);
  }

  callsFor(worker: Caller): number {
    return this.#queue.size + (worker instanceof PoolWorker ? worker.load + worker.queue.size : 0);
  }

  /** The dispatcher's only handles are modules, and Python keeps an imported module anyway. */
  release(): void {}

  /** Puts back a call whose worker has died. */
  requeue(call: PoolCall): void {
    if (call.isSettled) return;
    // A call that requires the dead worker goes to that worker's queue, all of which is about to fail.
    (call.request.requiredWorker?.queue ?? this.#queue).add(call);
    if (this.#isStopped && this.#endReason) call.failBecause(this.#endReason);
    queueMicrotask(() => this.dispatch());
  }

  /** Gives out waiting calls, oldest first, until no worker has room for one that it can run. */
  dispatch(): void {
    for (;;) {
      let best: PoolWorker | undefined;
      for (const worker of this.workers) {
        const hasRoom = worker.isReady && worker.load < this.#settings.concurrency;
        if (hasRoom && this.#nextFor(worker) && (!best || isBetter(worker, best))) best = worker;
      }
      if (!best) return;
      best.run(this.#nextFor(best)!, 0);
    }
  }

  /** Refuses new calls, and resolves when all earlier ones have settled. Call it once. */
  drain(reason: EndReason): Promise<void> {
    this.#endReason ??= reason;
    return new Promise((resolve) => {
      this.#onDrained = resolve;
      if (this.#unsettled.size === 0) resolve();
    });
  }

  /** Fails every call, now and later. */
  stop(reason: EndReason): void {
    this.#endReason ??= reason;
    this.#isStopped = true;
    clearInterval(this.#keepAliveTimer);
    for (const call of this.#unsettled) call.failBecause(reason);
  }

  readonly #forget = (call: PoolCall): void => {
    const link = this.#madeInside.get(call);
    if (link) this.#waitingCallbacksOf(link.value.worker).remove(link);
    this.#madeInside.delete(call);
    this.#unsettled.delete(call);
    if (this.#unsettled.size > 0) return;
    this.#keepAliveTimer.unref();
    this.#onDrained?.();
  };

  /** Runs a new call at once, queues it, or refuses it. */
  #admit(call: PoolCall, enclosing: WorkerCallback | undefined, isBounded: boolean, block: Block | undefined): void {
    const { requiredWorker, target, options } = call.request;
    // While the call was encoded, a getter among its arguments may have aborted its signal or closed its worker.
    if (options?.signal?.aborted) return call.cancel(new Failure(options.signal.reason, false));
    const endReason = this.#isStopped ? this.#endReason : requiredWorker?.endReason;
    if (endReason) return call.failBecause(endReason, false);

    const isInBlock = block !== undefined && Object.is(block.worker, requiredWorker);
    if (block && !isInBlock && !READS.has(target) && target !== this.#settings.source.copier?.offer) {
      return call.cancel(outsideBlock(call.request));
    }

    if (enclosing) {
      const callback = this.#callbackToRunIn(requiredWorker, enclosing);
      // Other calls may go ahead through the callbacks that are listed, and must not get into a block that way.
      if (!isInBlock) this.#madeInside.set(call, this.#waitingCallbacksOf(enclosing.worker).add(enclosing));
      if (callback) return callback.worker.run(call, callback.id);
    }

    const queue = requiredWorker?.queue ?? this.#queue;
    queue.add(call);
    const before = queue.size;
    this.dispatch();
    const { maxQueue } = this.#settings;
    if (!isBounded || enclosing || queue.size < before || this.queued <= maxQueue) return;
    const message = `The pool's queue is full (maxQueue is ${maxQueue}), so ${nameOfTarget(target)} was refused. Try again later, or use map().`;
    call.cancel(new Failure(new TensorspanError("ERR_QUEUE_FULL", message)));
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

  #enclosingCallback(): WorkerCallback | undefined {
    for (const worker of this.workers) {
      const id = worker.isReady ? worker.enclosingCallback() : 0;
      if (id !== 0) return { worker, id };
    }
    return undefined;
  }

  #nextFor(worker: PoolWorker): PoolCall | undefined {
    const own = worker.queue.first;
    const shared = worker.takesAnyCall ? this.#queue.first : undefined;
    return own && shared ? (own.serial < shared.serial ? own : shared) : (own ?? shared);
  }
}
