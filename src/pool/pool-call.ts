import type { Trace } from "../bridge/calls/diagnostics.js";
import type { EndReason } from "../bridge/calls/errors.js";
import { Failure } from "../bridge/calls/failure.js";
import { watchLimits } from "../bridge/calls/limits.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { type Member, nameOfTarget, type Reference } from "../bridge/handles/reference.js";
import { TensorspanError } from "../errors.js";
import type { Link } from "../linked-list.js";
import { currentScope } from "../tensor/internal.js";
import { CallQueue, type Ranked } from "./call-queue.js";
import type { EncodedCall } from "./encoded-call.js";
import type { PoolModule } from "./module.js";
import type { ObjectCopy } from "./object-copy.js";

/** What a pool has taken on and must see to its end: a call, or the items of a batched function. */
export interface Unsettled {
  /** The dispatcher sets this. */
  unsettledLink?: Link<Unsettled> | undefined;
  /** Fails it because its worker or its pool has ended. */
  failBecause(reason: EndReason, wasPending?: boolean): void;
}

/** A place in a queue for a call that is made only when a worker has room for it, as a batch is. */
export interface Turn extends Ranked, Unsettled {
  readonly target: string | Member;
  /** The queue sets this. `take` and `failBecause` must call it. */
  withdraw: (() => void) | undefined;
  /** Makes the call, with this turn's rank, and enqueues it. */
  take(): void;
}

export type Waiting = PoolCall | Turn;

/** What the routing of a call needs from one of the pool's workers. */
export interface CallRunner {
  /** The waiting calls that no other worker can run. */
  readonly queue: CallQueue<Waiting>;
  readonly endReason: EndReason | undefined;
  /** Whether the worker has been set up, and has not ended. */
  readonly isServing: boolean;
  /** Has the worker run the broadcasts that wait for its slot, even while it drains. */
  takeOverSlotQueue(): void;
  /** The id of this worker's innermost callback that the current code runs inside, or 0. */
  enclosingCallback(): number;
  /** `within` is the id of the callback that waits for the call, or 0. */
  run(call: PoolCall, within: number): void;
}

const removed: EndReason = (call) =>
  new TensorspanError("ERR_WORKER_CLOSED", `A resize took this worker's place out of the pool, so ${call} cannot run.`);

/** A place in a pool for one worker and its replacements. */
export class Slot {
  readonly index: number;
  /** The parts of broadcasts that wait for whichever worker has this slot. */
  readonly queue = new CallQueue<Waiting>();
  /** The latest worker to take calls here, which may have ended. */
  worker: CallRunner | undefined;
  /** Why the slot gets no further worker. */
  endReason: EndReason | undefined;

  constructor(index: number) {
    this.index = index;
  }

  get isRemoved(): boolean {
    return this.endReason === removed;
  }

  remove(): void {
    this.end(removed);
  }

  end(reason: EndReason): void {
    this.endReason = reason;
    while (this.queue.first) this.queue.first.failBecause(reason);
  }
}

export interface PoolRequestOptions extends RequestOptions {
  /** Makes the call one slot's part of a broadcast, which has been encoded and has its place in the order already. */
  partOf?: { request: Request; slot: Slot; serial: number; onFailure: Request["onFailure"] };
}

/** What a call asks for, and what a worker needs in order to run it. */
export interface Request {
  target: string | Member;
  options: RequestOptions | undefined;
  encoded: EncodedCall;
  /** The worker that has the call's first handle, or else the original of one of its values. No other worker can run the call. */
  requiredWorker: CallRunner | undefined;
  hasHandles: boolean;
  /** The slot whose worker must run the call, for a part of a broadcast. */
  slot: Slot | undefined;
  /** Runs as the call fails, before its worker can be given another. */
  onFailure?: ((failure: Failure) => void) | undefined;
  /** The modules that a worker must have imported first: those among the handles, and the one that a text target names. */
  modules: ReadonlySet<PoolModule>;
  targetModule: string | undefined;
  /** For each of the call's handles that `requiredWorker` lacks, the copy that it must make first. */
  copies: ReadonlyMap<Reference, ObjectCopy> | undefined;
  trace: Trace | undefined;
}

/** Makes a request that any worker can run from one that has been encoded. Each must be disposed. */
export function partOf(request: Request, options: RequestOptions | undefined): Request {
  return { ...request, options, encoded: request.encoded.share(), requiredWorker: undefined };
}

let lastSerial = 0;

export function nextSerial(): number {
  return ++lastSerial;
}

/** One call on a pool, from when it is made until it settles, which it does exactly once. */
export class PoolCall implements Ranked, Unsettled {
  readonly request: Request;
  readonly priority: number;
  readonly serial: number;
  readonly scope = currentScope();
  /** Resolves with the result or a `Failure`, and never rejects. */
  readonly outcome: Promise<unknown>;
  retriesLeft: number;
  isSettled = false;
  unsettledLink: Link<Unsettled> | undefined;
  /** The call's place among those of the worker that has it. */
  givenLink: Link<PoolCall> | undefined;
  /** The id of the call's latest request to that worker, or 0 if that is not one for the worker's queue. */
  requestId = 0;
  /** Takes the call out of the queue that it waits in, or cancels it in the worker that has it. */
  withdraw: (() => void) | undefined;
  readonly #onSettled: (call: PoolCall) => void;
  readonly #unwatch: (() => void) | undefined;
  #resolve!: (outcome: unknown) => void;

  constructor(request: Request, onSettled: (call: PoolCall) => void, serial = nextSerial()) {
    const { target, options, requiredWorker } = request;
    this.request = request;
    this.priority = options?.priority ?? 0;
    this.serial = serial;
    this.retriesLeft = requiredWorker ? 0 : (options?.retries ?? 0);
    this.#onSettled = onSettled;
    this.outcome = new Promise((resolve) => (this.#resolve = resolve));
    this.#unwatch = options && watchLimits(target, options, (failure) => this.cancel(failure));
  }

  get target(): string | Member {
    return this.request.target;
  }

  cancel(failure: Failure): void {
    if (this.isSettled) return;
    this.withdraw?.();
    this.settle(failure);
  }

  failBecause(reason: EndReason, wasPending = true): void {
    this.cancel(new Failure(reason(nameOfTarget(this.request.target), wasPending)));
  }

  settle(outcome: unknown): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.withdraw = undefined;
    this.#unwatch?.();
    this.#resolve(outcome);
    if (outcome instanceof Failure && !this.request.slot?.isRemoved) this.request.onFailure?.(outcome);
    this.request.encoded.dispose();
    for (const copy of this.request.copies?.values() ?? []) copy.dispose();
    this.#onSettled(this);
  }
}
