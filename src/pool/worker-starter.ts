import { performance } from "node:perf_hooks";
import { closedReason } from "../bridge/calls/errors.js";
import { outsideScopes } from "../import-time.js";
import type { Dispatcher } from "./dispatcher.js";
import { publish } from "./events.js";
import { FreezeWatch } from "./freeze-watch.js";
import type { Slot } from "./pool-call.js";
import { PoolWorker } from "./pool-worker.js";
import { Replays } from "./replays.js";
import type { PoolSettings } from "./settings.js";

export interface Start {
  slots: readonly Slot[];
  /** The size of the pool that the workers will be part of. */
  size: number;
  /** Only a reload fails over a module that has gone. Any other start does without it, since no worker could have it. */
  isReload: boolean;
  /** Gets the workers at a moment when all are ready, and must put them to work before it returns. */
  install(workers: PoolWorker[], startTime: number): void;
}

/** Starts a pool's workers and sets them up, and knows each until its process has gone. */
export class WorkerStarter {
  readonly workers = new Set<PoolWorker>();
  readonly replays = new Replays();
  readonly #settings: PoolSettings;
  readonly #dispatcher: Dispatcher;
  readonly #freezeWatch: FreezeWatch;
  /** For each worker that has been asked for, a promise that resolves once nothing of it is left. */
  readonly #lives = new Set<Promise<void>>();
  #isStopped = false;

  constructor(settings: PoolSettings, dispatcher: Dispatcher) {
    this.#settings = settings;
    this.#dispatcher = dispatcher;
    this.#freezeWatch = new FreezeWatch(this.workers, settings.gracePeriod);
  }

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Starts a worker for each slot. When one fails, none is left. */
  start(start: Start): Promise<void> {
    // Workers outlive the scope in which they were asked for, so what `setup` makes must not join it.
    return outsideScopes.runInAsyncScope(() => this.#startTogether(start));
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#freezeWatch.stop();
    this.#settings.source.interrupt?.();
    for (const worker of this.workers) void worker.close();
    await Promise.all(this.#lives);
    this.replays.clear();
    await this.#settings.source.close?.();
  }

  async #startTogether(start: Start): Promise<void> {
    const startedAt = performance.now();
    const failed = new AbortController();
    const started = new Set<PoolWorker>();
    try {
      // A worker that dies while it waits for the others may be what they are waiting for.
      const workers = await new Promise<PoolWorker[]>((resolve, reject) => {
        const startOne = async (slot: Slot): Promise<PoolWorker> => {
          const worker = await this.#startProcess(slot, start.size, failed.signal);
          started.add(worker);
          void worker.ended.then((reason) => reject(reason("its setup", true)));
          await this.#setUp(worker, start);
          return worker;
        };
        Promise.all(start.slots.map(startOne)).then(resolve, reject);
      });
      while (workers.some((worker) => this.replays.isBehind(worker))) {
        await Promise.all(workers.map((worker) => this.replays.catchUp(worker)));
      }
      for (const { endReason } of workers) if (endReason) throw endReason("its setup", true);
      start.install(workers, performance.now() - startedAt);
    } catch (error) {
      failed.abort({ error });
      await Promise.all([...started].map((worker) => worker.close()));
      throw error;
    }
  }

  async #setUp(worker: PoolWorker, { size, isReload }: Start): Promise<void> {
    const { setup } = this.#settings;
    await setup?.(worker.py, worker.slot.index, size);
    // A replay may need a module that it does not name, and a module may need a replay.
    if (this.replays.size > 0) await worker.modules.importKnown();
    await this.replays.catchUp(worker);
    for (const { error, hasGone } of await worker.modules.importKnown()) if (isReload || !hasGone) throw error;
  }

  /** `failed` aborts, with the error in an object, if the start that this worker is part of fails. */
  #startProcess(slot: Slot, size: number, failed: AbortSignal): Promise<PoolWorker> {
    const { index } = slot;
    const starting = this.#openWorker(slot, size);
    const life = starting.then(
      async (worker) => {
        if (failed.aborted || this.#isStopped) void worker.close();
        const reason = await worker.ended;
        await worker.close();
        this.workers.delete(worker);
        this.#dispatcher.scheduler.workers.delete(worker);
        const crash = worker.runs.wasClosed ? {} : { error: reason("its work", true) };
        const failure: object = failed.aborted && !this.#isStopped ? failed.reason : {};
        publish({ event: "exit", index, pid: worker.py.pid, ...failure, ...crash });
      },
      (error: unknown) => {
        if (!this.#isStopped) publish({ event: "exit", index, pid: undefined, error });
      },
    );
    this.#lives.add(life);
    void life.then(() => this.#lives.delete(life));
    return starting.then((worker) => {
      if (worker.endReason) throw worker.endReason("its setup", false);
      return worker;
    });
  }

  async #openWorker(slot: Slot, size: number): Promise<PoolWorker> {
    if (this.#isStopped) throw closedReason("pool")("its setup", false);
    const process = await this.#settings.source.start(slot.index, size);
    const worker = new PoolWorker(process, slot, this.#dispatcher, this.#dispatcher.scheduler, this.#settings);
    this.workers.add(worker);
    return worker;
  }
}
