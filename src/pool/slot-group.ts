import { performance } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { type EndReason, exitedReason, UNKNOWN_EXIT } from "../bridge/calls/errors.js";
import { TensorspanError } from "../errors.js";
import type { Dispatcher } from "./dispatcher.js";
import { publish, type ReplacementCause } from "./events.js";
import { Mutex } from "../mutex.js";
import type { Slot } from "./pool-call.js";
import type { PoolWorker } from "./pool-worker.js";
import { endTogether, retire } from "./retiring.js";
import type { PoolSettings } from "./settings.js";
import type { WorkerStarter } from "./worker-starter.js";

const LONGEST_DELAY_MS = 5000;
/** A worker that has lived this long is in no crash loop, even if it never had a call. */
const STABLE_MS = 60_000;

/** What a group needs from the pool that it is part of. */
export interface GroupHost {
  readonly settings: PoolSettings;
  readonly dispatcher: Dispatcher;
  readonly starter: WorkerStarter;
  readonly size: number;
  restarts: number;
  /** Runs for each worker that begins to take calls. */
  adopt(group: SlotGroup, worker: PoolWorker, cause: ReplacementCause | undefined): void;
  /** Removes all the pool's slots, and gives it new ones. */
  replaceSlots(size: number): Slot[];
  /** Runs when a group has run out of restarts. */
  noteAbandoned(reason: EndReason): void;
}

interface ReplacementOptions {
  /** Nothing is replaced unless this worker still takes calls when the group's turn comes. */
  only?: PoolWorker;
  /** The new size of a group that is the whole pool. */
  size?: number;
}

/** The wait before an attempt that follows `failures` others, from 1 up. It does not keep Node alive. */
export function backOff(restartDelay: number, failures: number, longest: number): Promise<void> {
  const delay = Math.min(restartDelay * 2 ** Math.min(failures - 1, 30), Math.max(restartDelay, longest));
  return setTimeout(Math.min(delay, 2 ** 31 - 1), undefined, { ref: false });
}

/** Slots whose workers start, and are replaced, together: each slot by itself, or with `restart: "all"` the whole pool. */
export class SlotGroup {
  #slots: readonly Slot[];
  readonly #host: GroupHost;
  /** Only one set of workers is started for the group at a time. */
  readonly #starts = new Mutex();
  /** The latest workers to take calls, which may have ended. */
  #workers: readonly PoolWorker[] = [];
  #servingSince = 0;
  /** How many times in a row the group has been restarted with no worker's starting a call. */
  #failures = 0;
  #isRemoved = false;

  constructor(slots: readonly Slot[], host: GroupHost) {
    this.#slots = slots;
    this.#host = host;
  }

  /** Puts workers that have been set up to work, in the place of any that the group had. */
  install(workers: PoolWorker[], startTime: number, cause?: ReplacementCause): void {
    const { dispatcher } = this.#host;
    const previous = this.#workers;
    this.#workers = workers;
    this.#servingSince = performance.now();
    dispatcher.outage = undefined;
    for (const worker of previous) worker.beginDraining();
    for (const worker of workers) {
      worker.beginServing(startTime);
      worker.slot.worker = worker;
      worker.slot.endReason = undefined;
      dispatcher.scheduler.workers.add(worker);
      this.#host.adopt(this, worker, cause);
    }
    void this.#restartAfterCrash(workers);
    dispatcher.scheduler.dispatch();
    for (const [position, { slot, py }] of workers.entries()) {
      const subject = { index: slot.index, pid: py.pid };
      publish({ event: "start", ...subject, startTime });
      const previousPid = previous[position]?.py.pid;
      if (cause && previousPid !== undefined) publish({ event: "replace", ...subject, previousPid, cause });
    }
  }

  /** Starts new workers, and lets the old ones go only when those are ready. If the start fails, nothing has changed. */
  async overlap(cause: ReplacementCause, { only }: ReplacementOptions = {}): Promise<void> {
    const old = await this.#starts.run(async () => {
      const workers = this.#workers;
      if (only && only.state !== "ready") return [];
      await this.#start(cause);
      return workers;
    });
    await Promise.all(old.map((worker) => retire(worker, this.#host.dispatcher, cause)));
  }

  /**
   * Ends the workers once they have finished their work, and then starts new ones, while calls wait. If the start fails,
   * the group goes on at its old size as after a crash.
   */
  endAndStart(cause: ReplacementCause, { only, size }: ReplacementOptions = {}): Promise<void> {
    return this.#starts.run(async () => {
      if (only && only.state !== "ready") return;
      const old = this.#workers;
      await endTogether(old, this.#host.dispatcher, cause);
      const oldSize = this.#slots.length;
      if (size) this.#slots = this.#host.replaceSlots(size);
      try {
        await this.#start(cause);
      } catch (error) {
        if (size) this.#slots = this.#host.replaceSlots(oldSize);
        void this.#refill(old, error);
        throw error;
      }
    });
  }

  /** Lets the group's workers go, with no successors. */
  async remove(): Promise<void> {
    this.#isRemoved = true;
    await Promise.all(this.#workers.map((worker) => retire(worker, this.#host.dispatcher, "resize")));
  }

  #start(cause: ReplacementCause): Promise<void> {
    const { starter, size } = this.#host;
    const install = (workers: PoolWorker[], startTime: number): void => {
      if (this.#isRemoved) for (const worker of workers) void worker.close();
      else this.install(workers, startTime, cause);
    };
    return starter.start({ slots: this.#slots, size, isReload: cause === "reload", install });
  }

  async #restartAfterCrash(workers: PoolWorker[]): Promise<void> {
    const dead = await Promise.race(workers.map((worker) => worker.ended.then(() => worker)));
    if (dead.runs.wasClosed || this.#workers !== workers) return;
    const lostPeer = exitedReason(UNKNOWN_EXIT, ` because worker ${dead.slot.index} of its group had died`);
    // The old workers' memory, on a GPU too, must be free before the new ones need it.
    await Promise.all(workers.map((worker) => worker.close(lostPeer)));
    if (this.#workers !== workers) return;
    // A worker that has started a call has started well, and its death may be that call's doing.
    const hasWorked = workers.some(({ runs, process }) => runs.firstId > 0 && !process.calls.wasQueued(runs.firstId));
    if (hasWorked || performance.now() - this.#servingSince > STABLE_MS) this.#failures = 0;
    await this.#refill(workers, dead.endReason!("its work", true));
  }

  /** Starts workers in the place of `old`, which have gone, until that succeeds or the restarts run out. */
  async #refill(old: readonly PoolWorker[], failure: unknown): Promise<void> {
    const { settings, starter } = this.#host;
    const isNeeded = (): boolean => this.#workers === old && !this.#isRemoved && !starter.isStopped;
    for (let cause = failure; isNeeded();) {
      if (++this.#failures > settings.maxRestarts)
        return await this.#starts.run(() => (isNeeded() ? this.#abandon(cause) : undefined));
      if (this.#failures > 1) await backOff(settings.restartDelay, this.#failures - 1, LONGEST_DELAY_MS);
      try {
        await this.#starts.run(async () => {
          if (!isNeeded()) return;
          this.#host.restarts++;
          await this.#start("crash");
        });
      } catch (error) {
        cause = error;
      }
    }
  }

  #abandon(cause: unknown): void {
    const last = cause instanceof Error ? cause.message : inspect(cause);
    const reasonOf =
      (subject: string): EndReason =>
      (call) => {
        const problem = `${subject} failed again after ${this.#host.settings.maxRestarts} restarts in a row (maxRestarts)`;
        return new TensorspanError("ERR_CRASH_LOOP", `${problem}, so ${call} cannot run. The last failure: ${last}`, {
          cause,
        });
      };
    this.#failures = 0;
    for (const slot of this.#slots) slot.end(reasonOf(`Worker ${slot.index} of the pool`));
    this.#host.noteAbandoned(reasonOf("Each of the pool's workers"));
  }
}
