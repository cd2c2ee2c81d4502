import { Failure, watchLimits } from "../bridge/caller.js";
import type { Trace } from "../bridge/diagnostics.js";
import type { Ending } from "../bridge/errors.js";
import type { RequestOptions } from "../bridge/options.js";
import type { Member, Reference } from "../bridge/reference.js";
import type { Session } from "../bridge/session.js";
import { currentScope } from "../tensor/internal.js";
import type { Line } from "./line.js";
import type { PoolModule } from "./module.js";
import type { Move } from "./moves.js";
import type { Parcel } from "./parcel.js";

/** A worker, as far as placing a job goes. */
export interface Place {
  readonly session: Session;
  /** The jobs that no other worker can run. */
  readonly line: Line<Job>;
  readonly ending: Ending | undefined;
  /** `within` is the callback that waits for the job, or 0. */
  run(job: Job, within: number): void;
}

export interface Request {
  target: string | Member;
  options: RequestOptions | undefined;
  parcel: Parcel;
  /** The worker that has its handles, which alone can run it. */
  home: Place | undefined;
  /** What a worker must have imported first. */
  modules: ReadonlySet<PoolModule>;
  /** Its handles that are not in `home`. */
  moves: ReadonlyMap<Reference, Move> | undefined;
  trace: Trace | undefined;
}

/** A running callback, by its worker and its id there. */
export interface Origin {
  runner: Place;
  callback: number;
}

let lastSerial = 0;

/** One call on a pool, from when it is made until it settles, which it does exactly once. */
export class Job {
  readonly request: Request;
  readonly serial = ++lastSerial;
  readonly scope = currentScope();
  /** The result or a `Failure`. It never rejects. */
  readonly outcome: Promise<unknown>;
  retriesLeft: number;
  isSettled = false;
  /** Takes it from where it is now, which is a queue or a worker. */
  withdraw: (() => void) | undefined;
  readonly #onSettled: (job: Job) => void;
  readonly #unwatch: (() => void) | undefined;
  #resolve!: (outcome: unknown) => void;

  constructor(request: Request, onSettled: (job: Job) => void) {
    const { target, options, home } = request;
    this.request = request;
    this.retriesLeft = home ? 0 : (options?.retries ?? 0);
    this.#onSettled = onSettled;
    this.outcome = new Promise((resolve) => (this.#resolve = resolve));
    this.#unwatch = options && watchLimits(target, options, (failure) => this.cancel(failure));
  }

  cancel(failure: Failure): void {
    if (this.isSettled) return;
    this.withdraw?.();
    this.settle(failure);
  }

  fail(error: unknown): void {
    this.cancel(new Failure(error));
  }

  settle(outcome: unknown): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.withdraw = undefined;
    this.#unwatch?.();
    this.#resolve(outcome);
    this.request.parcel.dispose();
    for (const move of this.request.moves?.values() ?? []) move.dispose();
    this.#onSettled(this);
  }
}
