import { setInterval, clearInterval } from "node:timers";
import { endLimitOf } from "../process/ending.js";
import type { PoolWorker } from "./pool-worker.js";

const CHECKS_PER_LIMIT = 10;
/** A thread of the user's may hold the GIL for a good while, which is no harm as long as no caller has given up. */
const PATIENCE_FACTOR = 6;

interface Symptoms {
  /** For how many checks in a row the process has been stopped. */
  stopped: number;
  /** For how many it has run nothing, although it has a call to start. */
  idle: number;
  /** When the worker last made progress, as of the last check. */
  busySince: number;
}

/**
 * Kills the workers of a pool that have frozen, so that they are replaced. It counts checks and not time, so a pause
 * of Node or of the whole machine counts for nothing.
 */
export class FreezeWatch {
  readonly #workers: ReadonlySet<PoolWorker>;
  readonly #limit: number;
  readonly #symptoms = new WeakMap<PoolWorker, Symptoms>();
  readonly #timer: NodeJS.Timeout | undefined;

  constructor(workers: ReadonlySet<PoolWorker>, gracePeriod: number) {
    this.#workers = workers;
    this.#limit = endLimitOf(gracePeriod);
    if (this.#limit < Infinity) this.#timer = setInterval(this.#checkAll, this.#limit / CHECKS_PER_LIMIT).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  readonly #checkAll = (): void => {
    for (const worker of this.#workers) if (!worker.endReason) this.#check(worker);
  };

  #check(worker: PoolWorker): void {
    const { process, runs } = worker;
    const before = this.#symptoms.get(worker);
    const stopped = process.supervisor.isStopped?.() ? (before?.stopped ?? 0) + 1 : 0;
    const idle = runs.isIdleWithWork && before?.busySince === runs.busySince ? before.idle + 1 : 0;
    this.#symptoms.set(worker, { stopped, idle, busySince: runs.busySince });
    if (stopped > CHECKS_PER_LIMIT) return process.kill(` because it had been stopped for ${this.#limit} ms`);
    if (idle < CHECKS_PER_LIMIT) return;
    const factor = runs.given.list().some((call) => call.isSettled) ? 1 : PATIENCE_FACTOR;
    if (idle >= factor * CHECKS_PER_LIMIT)
      process.kill(` because it had started no call for ${factor * this.#limit} ms`);
  }
}
