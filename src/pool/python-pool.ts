import { checkCount, checkOptions, invalidArgument } from "../arguments.js";
import { closedReason } from "../bridge/calls/errors.js";
import { CALL_SETTINGS, checkCallOptions, checkDelay } from "../bridge/calls/options.js";
import { memberOf, toProxy } from "../bridge/handles/proxy.js";
import { type Caller, Member } from "../bridge/handles/reference.js";
import { PythonWorker, type WorkerStats } from "../worker/python-worker.js";
import { Dispatcher } from "./dispatcher.js";
import { mapInOrder, type MapOptions } from "./map.js";
import type { MapItems, MapRest, MapResult, MapTarget } from "./map-types.js";
import { PoolModule } from "./module.js";
import type { PoolSettings } from "./settings.js";
import { WorkerSlots } from "./worker-slots.js";

/** The figures that a worker has too are sums over the workers. */
export interface PoolStats extends Omit<WorkerStats, "sharedAllocator"> {
  /** How many times a worker has been started in place of one that failed, and of one that was recycled. */
  restarts: number;
  recycles: number;
  workers: (WorkerStats & { index: number; pid: number; calls: number })[];
}

const closed = closedReason("pool");

/** Puts a worker's interface, with its checks of arguments, over a whole pool. */
function workerInterfaceOf(dispatcher: Dispatcher, isBounded?: false): PythonWorker {
  async function importModule(...request: Parameters<Caller["call"]>): Promise<Disposable> {
    // One worker imports the module now, so that a mistake shows here.
    const { reference } = memberOf(await dispatcher.call(...request))!;
    reference.release();
    return toProxy(new Member(new PoolModule(dispatcher, String(request[1][0]), reference), []));
  }
  const call: Caller["call"] = (target, args, options) =>
    target === "@import" ? importModule(target, args, options) : dispatcher.call(target, args, options, isBounded);
  return new PythonWorker({ call }, 0, () => Promise.resolve());
}

/** Python workers that share one queue, and are replaced when they die. */
export class PythonPool implements AsyncDisposable {
  readonly size: number;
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
  readonly #ahead: number;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor({ size, concurrency }: PoolSettings, dispatcher: Dispatcher, slots: WorkerSlots) {
    this.size = size;
    this.#dispatcher = dispatcher;
    this.#slots = slots;
    this.#unbounded = workerInterfaceOf(dispatcher, false);
    this.#ahead = 2 * size * Math.min(concurrency, 64);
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

  /** The process ids of the workers that take calls now. */
  get pids(): number[] {
    return this.#slots.ready.map(([, { py }]) => py.pid);
  }

  /** How many calls are waiting for a worker. */
  get queued(): number {
    return this.#dispatcher.queued;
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
    if (typeof target !== "string" && !memberOf(target)) {
      throw invalidArgument("the target", '"package.module:name", "./file.py:name" or a handle', target);
    }
    const source: Partial<Iterable<unknown> & AsyncIterable<unknown>> | undefined = items;
    if (typeof (source?.[Symbol.asyncIterator] ?? source?.[Symbol.iterator]) !== "function") {
      throw invalidArgument("the items", "an iterable or an async iterable", items);
    }
    checkCallOptions(options, ["ahead", "kwargs", ...CALL_SETTINGS]);
    const { ahead = this.#ahead, ...each } = options;
    checkCount("ahead", ahead, 1, false);
    const run = (item: unknown, signal: AbortSignal): Promise<unknown> =>
      this.#unbounded.call(target, [item], { ...each, signal });
    return mapInOrder(run, items, ahead, options.signal);
  }

  /** Asks every worker that takes calls now, so it waits for their running calls, but not for callbacks or the queue. */
  async stats(): Promise<PoolStats> {
    const ask = this.#slots.ready.map(async ([index, worker]) => {
      try {
        const figures = await worker.stats();
        return [{ index, pid: worker.py.pid, ...figures, calls: worker.answeredCalls }];
      } catch (error) {
        if (worker.isReady) throw error;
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
   * Refuses new calls, lets the running and queued ones finish, and ends the workers. Calls that are left after
   * `timeout` milliseconds reject with `ERR_WORKER_CLOSED`. Safe to repeat, also with a shorter timeout.
   */
  async close(options: { timeout?: number | undefined } = {}): Promise<void> {
    checkOptions("options", options, ["timeout"]);
    const { timeout = Infinity } = options;
    checkDelay("timeout", timeout);
    this.#closing ??= this.#dispatcher.drain(closed).then(() => {
      this.#dispatcher.stop(closed);
      return this.#slots.stop();
    });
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
    await slots.start();
  } catch (error) {
    dispatcher.stop(closed);
    throw error;
  }
  return new PythonPool(settings, dispatcher, slots);
}
