import { checkCount, checkOptions, invalidArgument } from "../arguments.js";
import { closedEnding } from "../bridge/errors.js";
import { memberOf, toProxy } from "../bridge/handle.js";
import { checkCallOptions, checkDelay } from "../bridge/options.js";
import { type Caller, Member } from "../bridge/reference.js";
import { PythonWorker, type WorkerStats } from "../bridge/worker.js";
import { Crew } from "./crew.js";
import { Dispatcher } from "./dispatcher.js";
import { mapInOrder, type MapOptions } from "./map.js";
import { PoolModule } from "./module.js";
import { type PoolOptions, readSettings, type Settings } from "./options.js";

/** The figures that a worker has too are sums over the workers. */
export interface PoolStats extends Omit<WorkerStats, "sharedAllocator"> {
  /** How many times a worker has been started in place of one that failed, and of one that was recycled. */
  restarts: number;
  recycles: number;
  workers: (WorkerStats & { index: number; pid: number; calls: number })[];
}

const closed = closedEnding("pool");

/** A worker's interface, with its checks of arguments, over a whole pool. */
function facadeOf(dispatcher: Dispatcher, isBounded?: false): PythonWorker {
  async function importModule(...request: Parameters<Caller["call"]>): Promise<Disposable> {
    // One worker tries it now, so that a mistake shows here.
    const { reference } = memberOf(await dispatcher.call(...request))!;
    reference.release();
    return toProxy(new Member(new PoolModule(dispatcher, String(request[1][0]), reference), []));
  }
  const caller: Caller = {
    isOpen: true,
    call: (target, args, options) =>
      target === "@import" ? importModule(target, args, options) : dispatcher.call(target, args, options, isBounded),
    release() {},
  };
  return new PythonWorker(caller, 0, () => Promise.resolve());
}

/** Python workers that share one queue, and are replaced when they die. */
export class PythonPool implements AsyncDisposable {
  readonly size: number;
  /** Like a worker's. A call with a handle in it goes to that handle's worker, and any other to the least loaded. */
  readonly call: PythonWorker["call"];
  /** Like a worker's, but the module is in every worker, replacements included. */
  readonly import: PythonWorker["import"];
  readonly value: PythonWorker["value"];
  readonly getattr: PythonWorker["getattr"];
  readonly setattr: PythonWorker["setattr"];
  readonly getitem: PythonWorker["getitem"];
  readonly setitem: PythonWorker["setitem"];
  readonly mimeBundle: PythonWorker["mimeBundle"];
  readonly release: PythonWorker["release"];
  readonly #dispatcher: Dispatcher;
  readonly #crew: Crew;
  readonly #unbounded: PythonWorker;
  readonly #ahead: number;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor({ size, concurrency }: Settings, dispatcher: Dispatcher, crew: Crew) {
    this.size = size;
    this.#dispatcher = dispatcher;
    this.#crew = crew;
    this.#unbounded = facadeOf(dispatcher, false);
    this.#ahead = 2 * size * Math.min(concurrency, 64);
    const facade = facadeOf(dispatcher);
    this.call = facade.call.bind(facade);
    this.import = facade.import.bind(facade);
    this.value = facade.value.bind(facade);
    this.getattr = facade.getattr.bind(facade);
    this.setattr = facade.setattr.bind(facade);
    this.getitem = facade.getitem.bind(facade);
    this.setitem = facade.setitem.bind(facade);
    this.mimeBundle = facade.mimeBundle.bind(facade);
    this.release = facade.release.bind(facade);
  }

  /** The process ids of the workers that take calls now. */
  get pids(): number[] {
    return this.#crew.ready.map(([, { worker }]) => worker.pid);
  }

  /** How many calls are waiting for a worker. */
  get queued(): number {
    return this.#dispatcher.queued;
  }

  /**
   * Calls `target` with each item, and yields the results in order. Leaving the loop cancels the calls that are ahead.
   *
   * @example
   * for await (using logits of workers.map<Tensor>(jobs.predict, batches)) console.log(logits.shape);
   */
  // oxlint-disable-next-line typescript/no-explicit-any -- Python's values have no type until the caller gives one
  map<Result = any>(
    target: Parameters<PythonWorker["call"]>[0],
    items: Iterable<unknown> | AsyncIterable<unknown>,
    options: MapOptions = {},
  ): AsyncGenerator<Result, void> {
    if (typeof target !== "string" && !memberOf(target)) {
      throw invalidArgument("the target", '"package.module:name", "./file.py:name" or a handle', target);
    }
    const source: Partial<Iterable<unknown> & AsyncIterable<unknown>> | undefined = items;
    if (typeof (source?.[Symbol.asyncIterator] ?? source?.[Symbol.iterator]) !== "function") {
      throw invalidArgument("the items", "an iterable or an async iterable", items);
    }
    checkCallOptions(options, ["ahead", "kwargs", "signal", "timeout", "arrays", "result", "retries"]);
    const { ahead = this.#ahead, ...each } = options;
    checkCount("ahead", ahead, 1, false);
    const run = (item: unknown, signal: AbortSignal): Promise<unknown> =>
      this.#unbounded.call(target, [item], { ...each, signal });
    // The caller names the type that Python returns.
    return mapInOrder(run, items, ahead, options.signal) as AsyncGenerator<Result, void>;
  }

  /** Asks every worker that takes calls now, so it waits for their running calls, but not for callbacks or the queue. */
  async stats(): Promise<PoolStats> {
    const ask = this.#crew.ready.map(async ([index, runner]) => {
      try {
        // The callback that a worker waits for may itself be waiting for these figures.
        const figures = await runner.session.callbacks.insideLatest(() => runner.worker.stats());
        return [{ index, pid: runner.worker.pid, ...figures, calls: runner.calls }];
      } catch (error) {
        if (runner.isReady) throw error;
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
      restarts: this.#crew.restarts,
      recycles: this.#crew.recycles,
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
      return this.#crew.stop();
    });
    const timer = timeout === Infinity ? undefined : setTimeout(() => this.#dispatcher.stop(closed), timeout);
    await this.#closing;
    clearTimeout(timer);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Starts a pool of Python workers, and resolves when all have been set up. It keeps Node alive only while a call is
 * pending.
 *
 * @example
 * await using workers = await pool({ size: 4, setup: (py) => py.call("./jobs.py:load", [weights]) });
 * const logits = await workers.call<Tensor>("./jobs.py:predict", [batch], { retries: 1 });
 */
export async function pool(options: PoolOptions = {}): Promise<PythonPool> {
  const settings = readSettings(options);
  const dispatcher = new Dispatcher(settings);
  const crew = new Crew(settings, dispatcher);
  try {
    await crew.start();
  } catch (error) {
    dispatcher.stop(closed);
    throw error;
  }
  return new PythonPool(settings, dispatcher, crew);
}
