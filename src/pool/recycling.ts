import { clearTimeout, setTimeout } from "node:timers";
import { messageOf } from "../errors.js";
import type { Mutex } from "../mutex.js";
import type { PoolWorker } from "./pool-worker.js";
import { backOff, type GroupHost, type SlotGroup } from "./slot-group.js";

const LONGEST_DELAY_MS = 60_000;

function isOutOfMemory(error: unknown): boolean {
  return /out of memory|MemoryError/i.test(messageOf(error));
}

/** Replaces the workers that have passed `maxCalls` or `maxMemory`. */
export class Recycler {
  readonly #host: GroupHost;
  readonly #overlaps: Mutex;

  /** Whoever gives the pool an extra worker for a while holds `overlaps`. */
  constructor(host: GroupHost, overlaps: Mutex) {
    this.#host = host;
    this.#overlaps = overlaps;
  }

  watch(group: SlotGroup, worker: PoolWorker): void {
    if (!this.#mayOverlap) worker.takesOvertime = false;
    worker.onOverLimit = () => void this.#recycle(group, worker);
  }

  /** With `maxCalls: 1` the point is that no call shares a process with another. */
  get #mayOverlap(): boolean {
    const { overlap, maxCalls } = this.#host.settings;
    return overlap && maxCalls > 1;
  }

  async #recycle(group: SlotGroup, worker: PoolWorker): Promise<void> {
    if (this.#mayOverlap && (await this.#overlap(group, worker))) return;
    worker.takesOvertime = false;
    const isSpent = (): boolean => worker.state !== "ready" || (!worker.isBusy && worker.held.size === 0);
    await this.#host.dispatcher.scheduler.conditions.until(isSpent);
    // After a failed start, the group goes on as after a crash.
    await group.endAndStart("recycle", { only: worker }).catch(() => {});
  }

  /** Keeps trying to start the worker's successor beside it. Returns false where there is no room for both. */
  async #overlap(group: SlotGroup, worker: PoolWorker): Promise<boolean> {
    const { dispatcher, settings } = this.#host;
    const { scheduler } = dispatcher;
    const takeOvertime = (): void => {
      worker.takesOvertime = true;
      scheduler.dispatch();
    };
    for (let failures = 1; ; failures++) {
      await scheduler.conditions.until(() => worker.state !== "ready" || worker.held.size === worker.held.streams);
      // The successor may take far longer than this worker did.
      const timer = setTimeout(takeOvertime, Math.min(worker.bearableWait, LONGEST_DELAY_MS)).unref();
      try {
        return await this.#overlaps.run(() => this.#tryOverlap(group, worker));
      } catch (error) {
        // Any other failure would befall a later start too, and then the slot would have no worker at all.
        if (isOutOfMemory(error)) return false;
        takeOvertime();
      } finally {
        clearTimeout(timer);
      }
      // These attempts have no end, so their delay must grow from 0 too.
      await backOff(Math.max(1, settings.restartDelay), failures, LONGEST_DELAY_MS);
    }
  }

  async #tryOverlap(group: SlotGroup, worker: PoolWorker): Promise<boolean> {
    if (worker.state !== "ready") return true;
    if ((await this.#host.settings.source.hasRoom?.()) === false) return false;
    await group.overlap("recycle", { only: worker });
    return true;
  }
}
