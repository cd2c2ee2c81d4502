import type { Trace } from "../bridge/calls/diagnostics.js";
import type { EndReason } from "../bridge/calls/errors.js";
import { Failure } from "../bridge/calls/failure.js";
import { watchLimits } from "../bridge/calls/limits.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { type Member, nameOfTarget, type Reference } from "../bridge/handles/reference.js";
import { currentScope } from "../tensor/internal.js";
import type { CallQueue } from "./call-queue.js";
import type { EncodedCall } from "./encoded-call.js";
import type { PoolModule } from "./module.js";
import type { ObjectCopy } from "./object-copy.js";

/** What the routing of a call needs from one of the pool's workers. */
export interface CallRunner {
  /** The waiting calls that no other worker can run. */
  readonly queue: CallQueue<PoolCall>;
  readonly endReason: EndReason | undefined;
  /** The id of this worker's innermost callback that the current code runs inside, or 0. */
  enclosingCallback(): number;
  /** `within` is the id of the callback that waits for the call, or 0. */
  run(call: PoolCall, within: number): void;
}

/** What a call asks for, and what a worker needs in order to run it. */
export interface Request {
  target: string | Member;
  options: RequestOptions | undefined;
  encoded: EncodedCall;
  /** The worker that has the call's first handle, or else the original of one of its values. No other worker can run the call. */
  requiredWorker: CallRunner | undefined;
  /** The modules that a worker must have imported first. */
  modules: ReadonlySet<PoolModule>;
  /** For each of the call's handles that `requiredWorker` lacks, the copy that it must make first. */
  copies: ReadonlyMap<Reference, ObjectCopy> | undefined;
  trace: Trace | undefined;
}

let lastSerial = 0;

/** One call on a pool, from when it is made until it settles, which it does exactly once. */
export class PoolCall {
  readonly request: Request;
  readonly serial = ++lastSerial;
  readonly scope = currentScope();
  /** Resolves with the result or a `Failure`, and never rejects. */
  readonly outcome: Promise<unknown>;
  retriesLeft: number;
  isSettled = false;
  /** Takes the call out of the queue that it waits in, or cancels it in the worker that has it. */
  withdraw: (() => void) | undefined;
  readonly #onSettled: (call: PoolCall) => void;
  readonly #unwatch: (() => void) | undefined;
  #resolve!: (outcome: unknown) => void;

  constructor(request: Request, onSettled: (call: PoolCall) => void) {
    const { target, options, requiredWorker } = request;
    this.request = request;
    this.retriesLeft = requiredWorker ? 0 : (options?.retries ?? 0);
    this.#onSettled = onSettled;
    this.outcome = new Promise((resolve) => (this.#resolve = resolve));
    this.#unwatch = options && watchLimits(target, options, (failure) => this.cancel(failure));
  }

  cancel(failure: Failure): void {
    if (this.isSettled) return;
    this.withdraw?.();
    this.settle(failure);
  }

  /** Fails the call because its worker or its pool has ended. */
  failBecause(reason: EndReason, wasPending = true): void {
    this.cancel(new Failure(reason(nameOfTarget(this.request.target), wasPending)));
  }

  settle(outcome: unknown): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.withdraw = undefined;
    this.#unwatch?.();
    this.#resolve(outcome);
    this.request.encoded.dispose();
    for (const copy of this.request.copies?.values() ?? []) copy.dispose();
    this.#onSettled(this);
  }
}
