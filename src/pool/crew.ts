import { AsyncResource } from "node:async_hooks";
import { setMaxListeners } from "node:events";
import { performance } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { TensorspanError } from "../errors.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Settings } from "./options.js";
import { Runner } from "./runner.js";

const LONGEST_DELAY_MS = 5000;
/** A worker that has lived this long is in no crash loop, even if it never had a call. */
const STABLE_MS = 60_000;

/** Workers outlive the scope in which their pool was made, so what `setup` makes must not join it. */
const outsideScopes = new AsyncResource("tensorspan.pool");

/** Keeps each place in a pool filled with a worker that has been set up. */
export class Crew {
  restarts = 0;
  recycles = 0;
  readonly #settings: Settings;
  readonly #dispatcher: Dispatcher;
  /** By index, including those being set up. */
  readonly #runners = new Map<number, Runner>();
  readonly #stopping = new AbortController();
  #tasks: Promise<unknown>[] = [];
  #abandoned = 0;

  constructor(settings: Settings, dispatcher: Dispatcher) {
    this.#settings = settings;
    this.#dispatcher = dispatcher;
    setMaxListeners(settings.size, this.#stopping.signal);
  }

  /** The workers that take calls, by index. */
  get ready(): [number, Runner][] {
    return [...this.#runners].filter(([, runner]) => runner.isReady).toSorted(([a], [b]) => a - b);
  }

  /** When one worker fails to start, none is left. */
  async start(): Promise<void> {
    const hired = outsideScopes.runInAsyncScope(() => {
      const first = Array.from({ length: this.#settings.size }, (_, index) => this.#hire(index));
      this.#tasks = first.map((hiring, index) =>
        hiring.then((runner) => this.#maintain(index, runner)).catch(() => {}),
      );
      return first;
    });
    try {
      await Promise.all(hired);
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#settings.ray?.interrupt();
    await Promise.all([...[...this.#runners.values()].map(({ worker }) => worker.close()), ...this.#tasks]);
    await this.#settings.ray?.close();
  }

  async #hire(index: number): Promise<Runner> {
    const { start, setup } = this.#settings;
    const worker = await start(index);
    try {
      this.#stopping.signal.throwIfAborted();
      const runner = new Runner(worker, this.#dispatcher, this.#settings);
      this.#runners.set(index, runner);
      await Promise.race([setup?.(worker, index), runner.ended]);
      if (runner.ending) throw runner.ending("its setup", true);
      runner.open();
      this.#dispatcher.runners.add(runner);
      this.#dispatcher.pump();
      return runner;
    } catch (error) {
      await worker.close();
      throw error;
    }
  }

  async #maintain(index: number, first: Runner): Promise<void> {
    const { signal } = this.#stopping;
    const { maxRestarts, restartDelay } = this.#settings;
    let runner: Runner | undefined = first;
    let failures = 0;
    let cause: unknown;
    for (;;) {
      if (runner) {
        const since = performance.now();
        const ending = await runner.ended;
        this.#dispatcher.runners.delete(runner);
        // The old one's memory, a GPU's too, is free before the new one needs it.
        await runner.worker.close();
        if (runner.calls > 0 || performance.now() - since > STABLE_MS) failures = 0;
        cause = ending("its work", true);
      }
      if (signal.aborted) return;
      if (runner?.isRetired) this.recycles++;
      else if (++failures > maxRestarts) return this.#abandon(cause);
      else this.restarts++;
      runner = undefined;
      try {
        if (failures > 1) {
          const delay = Math.min(
            restartDelay * 2 ** Math.min(failures - 2, 30),
            Math.max(restartDelay, LONGEST_DELAY_MS),
          );
          await setTimeout(Math.min(delay, 2 ** 31 - 1), undefined, { signal, ref: false });
        }
        runner = await this.#hire(index);
      } catch (error) {
        cause = error;
      }
    }
  }

  #abandon(cause: unknown): void {
    const { size, maxRestarts } = this.#settings;
    if (++this.#abandoned < size) return;
    const reason = cause instanceof Error ? cause.message : inspect(cause);
    this.#dispatcher.stop((call) => {
      const message = `Each of the pool's workers failed again after ${maxRestarts} restarts in a row (maxRestarts), so ${call} cannot run. The last failure: ${reason}`;
      return new TensorspanError("ERR_CRASH_LOOP", message, { cause });
    });
  }
}
