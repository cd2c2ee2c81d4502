import { checkCount, checkFlag, checkOptions, invalidArgument } from "../arguments.js";
import { closedReason } from "../bridge/calls/errors.js";
import { CALL_SETTINGS, checkCallOptions, checkDelay } from "../bridge/calls/options.js";
import type { Caller } from "../bridge/handles/reference.js";
import { checkTarget, PythonWorker, type WorkerStats } from "../worker/python-worker.js";
import { Batcher } from "./batching/batcher.js";
import type { BatchOptions } from "./batching/options.js";
import type { Batched, BatchItem, BatchRest, BatchRow } from "./batching/types.js";
import { Broadcaster, type BroadcastOptions } from "./broadcast.js";
import type { BroadcastRest, BroadcastResult } from "./broadcast-types.js";
import { Dispatcher } from "./dispatcher.js";
import { importEverywhere } from "./import-everywhere.js";
import { mapInOrder, type MapOptions } from "./map.js";
import type { MapItems, MapRest, MapResult, MapTarget } from "./map-types.js";
import { checkSize, type PoolSettings } from "./settings.js";
import { type PoolStatus, statusOf } from "./status.js";
import { WorkerSlots } from "./worker-slots.js";

/** The figures that a worker has too are sums over the workers. */
export interface PoolStats extends Omit<WorkerStats, "sharedAllocator"> {
  /** How many times a worker has been started in place of one that failed, and of one that was recycled. */
  restarts: number;
  recycles: number;
  workers: (WorkerStats & { index: number; pid: number; calls: number })[];
}

const closed = closedReason("pool");

/** Puts a worker's interface, with its checks of arguments, over a function that takes calls. */
function interfaceOver(call: Caller["call"]): PythonWorker {
  return new PythonWorker({ call }, 0, () => Promise.resolve());
}

function workerInterfaceOf(dispatcher: Dispatcher, isBounded?: false): PythonWorker {
  return interfaceOver((target, args, options) =>
    target === "@import"
      ? importEverywhere(dispatcher, args, options)
      : dispatcher.call(target, args, options, isBounded),
  );
}

/** Python workers that share one queue, and are replaced when they die. */
export class PythonPool implements AsyncDisposable {
  /** Works like a worker's `call`. A call with a handle in it goes to that handle's worker, and any other to the least loaded. */
  readonly call: PythonWorker["call"];
  /** Works like a worker's `import`, but the module is in every worker, replacements included. */
  readonly import: PythonWorker["import"];
  readonly eval: PythonWorker["eval"];
  readonly value: PythonWorker["value"];
  readonly getattr: PythonWorker["getattr"];
  readonly setattr: PythonWorker["setattr"];
  readonly getitem: PythonWorker["getitem"];
  readonly setitem: PythonWorker["setitem"];
  readonly len: PythonWorker["len"];
  readonly contains: PythonWorker["contains"];
  readonly isinstance: PythonWorker["isinstance"];
  readonly repr: PythonWorker["repr"];
  /** Works like a worker's `with`. All the block's calls go to the manager's worker. */
  readonly with: PythonWorker["with"];
  readonly mimeBundle: PythonWorker["mimeBundle"];
  readonly release: PythonWorker["release"];
  readonly #dispatcher: Dispatcher;
  readonly #slots: WorkerSlots;
  readonly #unbounded: PythonWorker;
  readonly #broadcaster: Broadcaster;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(settings: PoolSettings, dispatcher: Dispatcher, slots: WorkerSlots) {
    this.#dispatcher = dispatcher;
    this.#slots = slots;
    this.#unbounded = workerInterfaceOf(dispatcher, false);
    this.#broadcaster = new Broadcaster(dispatcher, slots.starter.replays, settings);
    const py = workerInterfaceOf(dispatcher);
    this.call = py.call.bind(py);
    this.import = py.import.bind(py);
    this.eval = py.eval.bind(py);
    this.value = py.value.bind(py);
    this.getattr = py.getattr.bind(py);
    this.setattr = py.setattr.bind(py);
    this.getitem = py.getitem.bind(py);
    this.setitem = py.setitem.bind(py);
    this.len = py.len.bind(py);
    this.contains = py.contains.bind(py);
    this.isinstance = py.isinstance.bind(py);
    this.repr = py.repr.bind(py);
    this.with = py.with.bind(py);
    this.mimeBundle = py.mimeBundle.bind(py);
    this.release = py.release.bind(py);
  }

  /** How many workers the pool keeps. */
  get size(): number {
    return this.#slots.size;
  }

  /** The process ids of the workers that take calls now. */
  get pids(): number[] {
    return this.#slots.workers.filter(({ state }) => state === "ready").map(({ py }) => py.pid);
  }

  /** How many calls are waiting for a worker. */
  get queued(): number {
    return this.#dispatcher.scheduler.queued;
  }

  /**
   * What the pool is doing now. It asks no worker, so it suits a health check.
   *
   * @example
   * response.statusCode = workers.status().ready > 0 ? 200 : 503;
   */
  status(): PoolStatus {
    return statusOf(this.#slots.workers, this.queued, this.#closing !== undefined);
  }

  /**
   * Calls `target` once in each worker, and gives the results by the workers' indices. With `replay`, each later worker
   * gets the call too.
   *
   * @example
   * await workers.broadcast("./model.py:load", [weights], { replay: "weights" });
   */
  broadcast<
    Result = never,
    Target extends MapTarget = MapTarget,
    Mode extends BroadcastOptions["result"] = BroadcastOptions["result"],
  >(
    target: Target,
    ...rest: BroadcastRest<Target, Mode>
  ): Promise<([Result] extends [never] ? BroadcastResult<Target, Mode> : NoInfer<Result>)[]>;
  async broadcast(
    target: MapTarget,
    args: readonly unknown[] = [],
    options: BroadcastOptions = {},
  ): Promise<unknown[]> {
    checkCallOptions(options, ["replay", "kwargs", ...CALL_SETTINGS]);
    const { replay = false, ...each } = options;
    if (typeof replay !== "boolean" && typeof replay !== "string") {
      throw invalidArgument("replay", "a boolean or a key", replay);
    }
    const call: Caller["call"] = (callee, values, settings) =>
      this.#broadcaster.broadcast(callee, values, settings, replay);
    return await interfaceOver(call).call<unknown[]>(target, args, each);
  }

  /**
   * Replaces the workers one at a time, each when its successor is ready, so that they run the code as it is now and no
   * call fails. If a successor cannot start, this rejects, and the workers that are left go on serving.
   * `replay: false` drops the broadcasts that the successors would get.
   */
  async reload(options: { replay?: boolean | undefined } = {}): Promise<void> {
    checkOptions("options", options, ["replay"]);
    await this.#slots.reload(checkFlag("replay", options.replay, true));
  }

  /** Adds workers, or lets those with the highest indices go once they have finished their work. */
  async resize(size: number): Promise<void> {
    checkSize(size);
    await this.#slots.resize(size);
  }

  /**
   * Calls `target` with each item, and yields the results in order. Leaving the loop cancels the calls that are ahead.
   * A declared function's types check the items and the keywords, and give the result, unless a type argument does.
   *
   * @example
   * for await (using logits of workers.map(jobs.predict, batches)) console.log(logits.shape);
   */
  map<Result = never, Target extends MapTarget = MapTarget, Mode extends MapOptions["result"] = MapOptions["result"]>(
    target: Target,
    items: MapItems<Target>,
    ...options: MapRest<Target, Mode>
  ): AsyncGenerator<[Result] extends [never] ? MapResult<Target, Mode> : NoInfer<Result>, void>;
  map(target: MapTarget, items: Iterable<unknown> | AsyncIterable<unknown>, options: MapOptions = {}): AsyncGenerator {
    checkTarget(target);
    const source: Partial<Iterable<unknown> & AsyncIterable<unknown>> | undefined = items;
    if (typeof (source?.[Symbol.asyncIterator] ?? source?.[Symbol.iterator]) !== "function") {
      throw invalidArgument("the items", "an iterable or an async iterable", items);
    }
    checkCallOptions(options, ["ahead", "kwargs", ...CALL_SETTINGS]);
    const { ahead = 2 * this.size * Math.min(this.#slots.settings.concurrency, 64), ...each } = options;
    checkCount("ahead", ahead, 1, false);
    const run = (item: unknown, signal: AbortSignal): Promise<unknown> =>
      this.#unbounded.call(target, [item], { ...each, signal });
    return mapInOrder(run, items, ahead, options.signal);
  }

  /**
   * Gives a function of one item. Items gather while the workers are busy, `target` gets them as one stacked tensor or one
   * list, and each caller gets its own row of the result. A declared function gives the types, unless type arguments do.
   *
   * @example
   * const predict = workers.batched(jobs.predict, { maxSize: 64 });
   * using logits = await predict(features, { signal });
   */
  batched<Result = never, Target extends MapTarget = MapTarget, Mode extends BatchOptions["result"] = undefined>(
    target: Target,
    ...options: BatchRest<Target, [Result] extends [never] ? Mode : BatchOptions["result"]>
  ): Batched<BatchItem<Target>, [Result] extends [never] ? BatchRow<Target, Mode> : NoInfer<Result>>;
  batched(target: MapTarget, options: BatchOptions = {}): Batched {
    return new Batcher(this.#dispatcher, this.#slots.settings, checkTarget(target), options).call;
  }

  /** Asks every worker that takes calls now, so it waits for their running calls, but not for callbacks or the queue. */
  async stats(): Promise<PoolStats> {
    const ask = this.#slots.workers
      .filter(({ isServing }) => isServing)
      .map(async (worker) => {
        try {
          const figures = await worker.stats();
          return [{ index: worker.slot.index, pid: worker.py.pid, ...figures, calls: worker.answeredCalls }];
        } catch (error) {
          if (worker.isServing) throw error;
          return [];
        }
      });
    const workers = (await Promise.all(ask)).flat();
    const sum = (name: Exclude<keyof WorkerStats, "sharedAllocator">): number =>
      workers.reduce((total, figures) => total + figures[name], 0);
    return {
      liveTensors: sum("liveTensors"),
      liveBytes: sum("liveBytes"),
      pooledBytes: sum("pooledBytes"),
      liveDeviceBytes: sum("liveDeviceBytes"),
      pooledDeviceBytes: sum("pooledDeviceBytes"),
      copies: sum("copies"),
      copiedBytes: sum("copiedBytes"),
      segments: sum("segments"),
      segmentsCreated: sum("segmentsCreated"),
      handles: sum("handles"),
      restarts: this.#slots.restarts,
      recycles: this.#slots.recycles,
      workers,
    };
  }

  /**
   * Refuses new calls, lets the running and queued ones and the open streams finish, and ends the workers. What is left
   * after `timeout` milliseconds rejects with `ERR_WORKER_CLOSED`. Safe to repeat, also with a shorter timeout.
   */
  async close(options: { timeout?: number | undefined } = {}): Promise<void> {
    checkOptions("options", options, ["timeout"]);
    const { timeout = Infinity } = options;
    checkDelay("timeout", timeout);
    if (timeout < Infinity) this.#dispatcher.streamPatience = Infinity;
    this.#closing ??= this.#dispatcher.drain(closed).then(() => this.#slots.starter.stop());
    const timer = timeout === Infinity ? undefined : setTimeout(() => this.#dispatcher.stop(closed), timeout);
    await this.#closing;
    clearTimeout(timer);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** @internal Starts a pool's workers, and resolves when all have been set up. */
export async function openPool(settings: PoolSettings): Promise<PythonPool> {
  const dispatcher = new Dispatcher(settings);
  const slots = new WorkerSlots(settings, dispatcher);
  try {
    await slots.grow(settings.size);
  } catch (error) {
    dispatcher.stop(closed);
    await slots.starter.stop();
    throw error;
  }
  return new PythonPool(settings, dispatcher, slots);
}
