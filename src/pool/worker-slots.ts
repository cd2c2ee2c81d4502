import { setMaxListeners } from "node:events";
import { performance } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { TensorspanError } from "../errors.js";
import { outsideScopes } from "../import-time.js";
import type { Dispatcher } from "./dispatcher.js";
import { PoolWorker } from "./pool-worker.js";
import type { PoolSettings } from "./settings.js";

const LONGEST_DELAY_MS = 5000;
/** A worker that has lived this long is in no crash loop, even if it never had a call. */
const STABLE_MS = 60_000;

/** Keeps each slot of a pool filled with a worker that has been set up. */
export class WorkerSlots {
  restarts = 0;
  recycles = 0;
  readonly #settings: PoolSettings;
  readonly #dispatcher: Dispatcher;
  /** Each slot's worker by the slot's index, including the workers that are being set up. */
  readonly #workers = new Map<number, PoolWorker>();
  readonly #stopping = new AbortController();
  #tasks: Promise<unknown>[] = [];
  #abandonedSlots = 0;

  constructor(settings: PoolSettings, dispatcher: Dispatcher) {
    this.#settings = settings;
    this.#dispatcher = dispatcher;
    setMaxListeners(settings.size, this.#stopping.signal);
  }

  /** The workers that take calls, each with its slot's index. */
  get ready(): [number, PoolWorker][] {
    return [...this.#workers].filter(([, worker]) => worker.isReady).toSorted(([a], [b]) => a - b);
  }

  /** Fills every slot. When one worker fails to start, no worker is left. */
  async start(): Promise<void> {
    // Workers outlive the scope in which their pool was made, so what `setup` makes must not join it.
    const starts = outsideScopes.runInAsyncScope(() => {
      const first = Array.from({ length: this.#settings.size }, (_, index) => this.#startWorker(index));
      this.#tasks = first.map((starting, index) =>
        starting.then((worker) => this.#keepFilled(index, worker)).catch(() => {}),
      );
      return first;
    });
    try {
      await Promise.all(starts);
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#settings.source.interrupt?.();
    await Promise.all([...[...this.#workers.values()].map(({ py }) => py.close()), ...this.#tasks]);
    await this.#settings.source.close?.();
  }

  async #startWorker(index: number): Promise<PoolWorker> {
    const { source, setup } = this.#settings;
    const started = await source.start(index);
    try {
      this.#stopping.signal.throwIfAborted();
      const worker = new PoolWorker(started, this.#dispatcher, this.#settings);
      this.#workers.set(index, worker);
      await Promise.race([setup?.(worker.py, index), worker.ended]);
      if (worker.endReason) throw worker.endReason("its setup", true);
      worker.finishSetup();
      this.#dispatcher.workers.add(worker);
      this.#dispatcher.dispatch();
      return worker;
    } catch (error) {
      await started.close();
      throw error;
    }
  }

  /** Replaces a slot's worker each time that it ends, until the pool stops or the restarts run out. */
  async #keepFilled(index: number, first: PoolWorker): Promise<void> {
    const { signal } = this.#stopping;
    const { maxRestarts, restartDelay } = this.#settings;
    let worker: PoolWorker | undefined = first;
    let failures = 0;
    let cause: unknown;
    for (;;) {
      if (worker) {
        const since = performance.now();
        const endReason = await worker.ended;
        this.#dispatcher.workers.delete(worker);
        // The old worker's memory, on a GPU too, must be free before the new worker needs it.
        await worker.py.close();
        if (worker.answeredCalls > 0 || performance.now() - since > STABLE_MS) failures = 0;
        cause = endReason("its work", true);
      }
      if (signal.aborted) return;
      if (worker?.wasRecycled) this.recycles++;
      else if (++failures > maxRestarts) return this.#abandonSlot(cause);
      else this.restarts++;
      worker = undefined;
      try {
        if (failures > 1) {
          const delay = Math.min(
            restartDelay * 2 ** Math.min(failures - 2, 30),
            Math.max(restartDelay, LONGEST_DELAY_MS),
          );
          await setTimeout(Math.min(delay, 2 ** 31 - 1), undefined, { signal, ref: false });
        }
        worker = await this.#startWorker(index);
      } catch (error) {
        cause = error;
      }
    }
  }

  #abandonSlot(cause: unknown): void {
    const { size, maxRestarts } = this.#settings;
    if (++this.#abandonedSlots < size) return;
    const reason = cause instanceof Error ? cause.message : inspect(cause);
    this.#dispatcher.stop((call) => {
      const message = `Each of the pool's workers failed again after ${maxRestarts} restarts in a row (maxRestarts), so ${call} cannot run. The last failure: ${reason}`;
      return new TensorspanError("ERR_CRASH_LOOP", message, { cause });
    });
  }
}
