import { performance } from "node:perf_hooks";
import { CallQueue, precedes } from "./call-queue.js";
import type { CallSource } from "./call-runs.js";
import { Conditions } from "./conditions.js";
import { type CallRunner, PoolCall, type Slot, type Waiting } from "./pool-call.js";
import type { PoolWorker } from "./pool-worker.js";
import type { PoolSettings } from "./settings.js";
import type { PoolModules } from "./worker-modules.js";

/** Among several workers, one is sent about this many milliseconds of work ahead, and gives it back when this late. */
const AHEAD_MS = 50;

/** Prefers the lighter load, then a worker that needs no recycling, and then the one that got its last call earlier. */
function isBetter(worker: PoolWorker, other: PoolWorker): boolean {
  const load = worker.load + worker.held.streams - other.load - other.held.streams;
  return (
    (load || Number(worker.needsRecycling) - Number(other.needsRecycling) || worker.lastSerial - other.lastSerial) < 0
  );
}

/** Whether the worker's running call is taking much longer than its recent ones. */
function isLate({ runs }: PoolWorker): boolean {
  return performance.now() - runs.busySince > Math.max(AHEAD_MS, 2 * runs.pace);
}

function earlier(one: Waiting | undefined, other: Waiting | undefined): Waiting | undefined {
  return one && other ? (precedes(one, other) ? one : other) : (one ?? other);
}

/** Decides which worker runs each call, and when. A call waits in a queue until a worker has room for it. */
export class Scheduler implements CallSource {
  /** The workers that have been set up, some of which may have just ended. */
  readonly workers = new Set<PoolWorker>();
  readonly slots: Slot[] = [];
  readonly modules: PoolModules = { known: new Set(), urgent: new Set(), withHandles: new Set() };
  readonly conditions = new Conditions();
  /** How many calls the turns in the queues stand for. Each turn's owner keeps its share of this up to date. */
  callsInTurns = 0;
  /** While this is above 0, no part of a broadcast starts. */
  halts = 0;
  readonly #settings: PoolSettings;
  /** The waiting calls that any worker can run. */
  readonly #queue = new CallQueue<Waiting>();
  #turns = 0;
  #isDispatching = false;

  constructor(settings: PoolSettings) {
    this.#settings = settings;
  }

  get queued(): number {
    let count = this.#queue.size - this.#turns + this.callsInTurns;
    for (const slot of this.slots) count += slot.queue.size;
    for (const { queue, runs } of this.workers) {
      count += queue.size;
      for (const { call } of runs.ahead?.waiting ?? []) if (!call.isSettled) count++;
    }
    return count;
  }

  /** The calls and turns that cannot start while `stalled` waits for a callback, those that it was sent ahead included. */
  waitingBehind(stalled: PoolWorker): Waiting[] {
    const ahead = (stalled.runs.ahead?.waiting ?? []).map(({ call }) => call).filter((call) => !call.isSettled);
    const own = [...stalled.queue.list(), ...stalled.slot.queue.list()];
    const mayBeServed =
      this.slots.some(({ worker, endReason }) => !endReason && !worker?.isServing) ||
      [...this.workers].some((worker) => worker.isServing && worker.takesAnyCall && !worker.process.calls.isStalled);
    if (mayBeServed) return [...ahead.filter((call) => call.request.requiredWorker), ...own];
    return [...ahead, ...own, ...this.#queue.list()];
  }

  /** Whether a call would start at once: on `required`, or else on any worker. */
  hasFreeWorker(required?: CallRunner): boolean {
    for (const worker of this.workers) {
      if (this.#hasRoom(worker) && (required ? worker === required : worker.takesAnyCall)) return true;
    }
    return false;
  }

  /** Whether a new call would be one more than `maxQueue`. A call that waits only for an import does not count. */
  isFull(required?: CallRunner): boolean {
    const { maxQueue, concurrency } = this.#settings;
    let room = maxQueue - this.queued;
    for (const { modules, load } of this.workers) if (modules.importing > 0) room += Math.max(0, concurrency - load);
    return room <= 0 && !this.hasFreeWorker(required);
  }

  /** Has a call or a turn wait for `worker`, or else for any. Call `dispatch` afterwards. */
  enqueue(waiting: Waiting, worker?: Pick<CallRunner, "queue">): void {
    (worker?.queue ?? this.#queue).add(waiting);
    if (waiting instanceof PoolCall) return;
    const { withdraw } = waiting;
    this.#turns++;
    waiting.withdraw = () => {
      this.#turns--;
      withdraw?.();
    };
  }

  requeue(call: PoolCall): void {
    if (call.isSettled) return;
    const { requiredWorker, slot } = call.request;
    // A call that requires a dead worker goes to that worker's queue, all of which is about to fail.
    this.enqueue(call, requiredWorker ?? slot);
    if (!requiredWorker && slot?.endReason) call.failBecause(slot.endReason);
    if (!this.#isDispatching) queueMicrotask(() => this.dispatch());
  }

  /** Gives out waiting calls in order, until no worker has room for one that it can run. */
  dispatch(): void {
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    try {
      while (this.#reclaim() || this.#startNext() || this.#sendNextAhead());
    } finally {
      this.#isDispatching = false;
    }
    this.conditions.recheck();
  }

  #hasRoom(worker: PoolWorker): boolean {
    return worker.load < this.#settings.concurrency && worker.isServing && worker.modules.importing === 0;
  }

  #nextFor(worker: PoolWorker): Waiting | undefined {
    const own = worker.queue.first;
    const next = worker.takesAnyCall ? earlier(own, earlier(worker.slot.queue.first, this.#queue.first)) : own;
    return this.halts > 0 && next instanceof PoolCall && next.request.slot ? undefined : next;
  }

  /** Recalls one worker's calls where having sent them ahead would now hold any call up. Returns whether it did. */
  #reclaim(): boolean {
    const isShared = this.workers.size > 1;
    let oldest: PoolCall | undefined;
    let holder: PoolWorker | undefined;
    for (const worker of this.workers) {
      const { ahead } = worker.runs;
      const last = ahead?.last;
      if (!last || !worker.isServing) continue;
      const next = this.#nextFor(worker);
      const isOvertaken = next !== undefined && precedes(next, last);
      const movable = isOvertaken ? undefined : ahead.firstMovable;
      if (isOvertaken || (movable && ((isShared && isLate(worker)) || (worker.isOverLimit && !worker.takesAnyCall)))) {
        worker.runs.recall();
        return true;
      }
      if (movable && (!oldest || precedes(movable, oldest))) [oldest, holder] = [movable, worker];
    }
    if (!holder || !isShared || !this.hasFreeWorker()) return false;
    holder.runs.recall();
    return true;
  }

  #startNext(): boolean {
    let best: PoolWorker | undefined;
    for (const worker of this.workers) {
      if (!this.#hasRoom(worker) || (worker.takesAnyCall && worker.warmUp())) continue;
      if (this.#nextFor(worker) && (!best || isBetter(worker, best))) best = worker;
    }
    if (!best) return false;
    const next = this.#nextFor(best)!;
    if (next instanceof PoolCall) best.run(next, 0);
    else next.take();
    return true;
  }

  #sendNextAhead(): boolean {
    if (this.#settings.concurrency > 1) return false;
    let best: PoolWorker | undefined;
    for (const worker of this.workers) {
      const next = worker.runs.hasRoomAhead ? this.#nextFor(worker) : undefined;
      if (!next || (best && !isBetter(worker, best)) || !this.#takesCallsAhead(worker)) continue;
      // A batch that was sent ahead could neither grow nor lose the items whose callers leave.
      if (next instanceof PoolCall && worker.runs.canSendAhead(next)) best = worker;
    }
    if (!best) return false;
    best.runs.sendAhead(this.#nextFor(best) as PoolCall);
    return true;
  }

  #takesCallsAhead(worker: PoolWorker): boolean {
    const { ahead, pace } = worker.runs;
    if (!worker.isServing || worker.modules.importing > 0 || worker.modules.due !== undefined) return false;
    // Whether the worker is over a limit is known only when Node has seen its answer.
    const mayPassLimit = worker.needsRecycling || this.#settings.maxMemory < Infinity;
    if (mayPassLimit && !worker.worksOvertime) return false;
    if (this.workers.size === 1) return true;
    return ahead!.waiting.length * pace < AHEAD_MS && !isLate(worker);
  }
}
