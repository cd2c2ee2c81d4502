import { clearTimeout, setTimeout } from "node:timers";
import type { Failure } from "../bridge/calls/failure.js";
import { PoolCall, type Waiting } from "./pool-call.js";
import type { PoolWorker } from "./pool-worker.js";
import type { Scheduler } from "./scheduler.js";

/**
 * Keeps the ranks of a process group in step when one's part of a broadcast fails. The others may be waiting for it in a
 * collective, which its part of the next broadcast would complete with the wrong numbers. So no part starts until they
 * have ended, and one that goes on for too long is killed, which restarts the group.
 */
export class GroupHalt {
  hasKilled = false;
  readonly #scheduler: Scheduler;
  readonly #name: string;
  readonly #limit: number;
  #hasBegun = false;

  constructor(scheduler: Scheduler, name: string, limit: number) {
    this.#scheduler = scheduler;
    this.#name = name;
    this.#limit = limit;
  }

  /** Each part of one attempt at the broadcast has this as its `onFailure`. */
  readonly begin = (failure: Failure): void => {
    if (this.#hasBegun) return;
    this.#hasBegun = true;
    const scheduler = this.#scheduler;
    const ranks = [...scheduler.workers].filter((worker) => worker.slot.worker === worker);
    scheduler.halts++;
    this.#cancelWaiting(failure);
    const timer = this.#limit < Infinity ? setTimeout(() => this.#killStragglers(ranks), this.#limit) : undefined;
    const isOver = (): boolean =>
      ranks.every((rank) => rank.endReason) || ranks.every((rank) => !rank.endReason && !this.#runsPart(rank));
    void scheduler.conditions.until(isOver, () => {
      clearTimeout(timer);
      // A rank that has died since may have given its part back.
      this.#cancelWaiting(failure);
      scheduler.halts--;
      scheduler.dispatch();
    });
  };

  readonly #isPart = (call: Waiting): call is PoolCall =>
    call instanceof PoolCall && call.request.onFailure === this.begin;

  #runsPart({ runs }: PoolWorker): boolean {
    return runs.given.list().some(this.#isPart);
  }

  /** A part that has not started would have no peers. */
  #cancelWaiting(failure: Failure): void {
    const { slots, workers } = this.#scheduler;
    const waiting = [...slots, ...workers].flatMap(({ queue }) => queue.list());
    for (const part of waiting.filter(this.#isPart)) part.cancel(failure);
  }

  #killStragglers(ranks: PoolWorker[]): void {
    for (const rank of ranks.filter((each) => !each.endReason && this.#runsPart(each))) {
      this.hasKilled = true;
      rank.process.kill(` because ${this.#name} had failed in another worker of its group ${this.#limit} ms before`);
    }
  }
}
