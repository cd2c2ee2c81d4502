import { performance } from "node:perf_hooks";
import { Block } from "../../bridge/blocks/block.js";
import { identityOf } from "../../bridge/callbacks.js";
import { concludeCall } from "../../bridge/calls/conclude.js";
import { startTrace, type Trace } from "../../bridge/calls/diagnostics.js";
import type { EndReason } from "../../bridge/calls/errors.js";
import { Failure } from "../../bridge/calls/failure.js";
import type { RequestOptions } from "../../bridge/calls/options.js";
import { toProxy } from "../../bridge/handles/proxy.js";
import type { Member } from "../../bridge/handles/reference.js";
import { onceAfterTick, onceAfterTurn } from "../../event-loop.js";
import { outsideScopes } from "../../import-time.js";
import { LinkedList } from "../../linked-list.js";
import { endLimitOf } from "../../process/ending.js";
import type { Ranked } from "../call-queue.js";
import type { Dispatcher } from "../dispatcher.js";
import { type CallRunner, PoolCall, type Request, type Unsettled } from "../pool-call.js";
import { PoolWorker } from "../pool-worker.js";
import { prepareRequest } from "../request.js";
import type { Scheduler } from "../scheduler.js";
import type { PoolSettings } from "../settings.js";
import { Batch, type BatchOwner } from "./batch.js";
import { CapturedTensor, isTensorLike } from "./captured-tensor.js";
import { CapturedValue } from "./captured-value.js";
import { type Captured, Item } from "./item.js";
import { Lane, type LaneOwner, type Route } from "./lane.js";
import {
  type BatchItemOptions,
  type BatchOptions,
  type BatchSettings,
  readBatchOptions,
  readItemOptions,
} from "./options.js";

const LEAST_PATIENCE_MS = 1000;

type Origin = Pick<Route, "enclosing" | "block">;

/** One batched function. It sorts its items into lanes, and makes a batch from a lane whose turn has come. */
export class Batcher implements LaneOwner, BatchOwner, Unsettled {
  readonly target: string | Member;
  readonly scheduler: Scheduler;
  readonly #dispatcher: Dispatcher;
  readonly #pool: PoolSettings;
  readonly #settings: BatchSettings;
  /** The worker that has the target's object, or a handle among the keywords. */
  readonly #worker: CallRunner | undefined;
  readonly #unsettled = new LinkedList<Item>();
  readonly #lanes = new Map<string, Lane>();
  /** The lanes that keep a free worker waiting, for up to `maxWait`. */
  readonly #lingering = new Set<Lane>();
  /** Whether tensors are stacked. It is undefined until the option or the function's annotation has told. */
  #stacks: boolean | undefined;
  #runningBatches = 0;
  /** How many items the latest batch had. */
  #latestSize = 0;
  /** Milliseconds that the slowest successful batch took. */
  #longestRunTime: number | undefined;

  constructor(dispatcher: Dispatcher, pool: PoolSettings, target: string | Member, options: BatchOptions) {
    this.target = target;
    this.scheduler = dispatcher.scheduler;
    this.#dispatcher = dispatcher;
    this.#pool = pool;
    this.#settings = readBatchOptions(options);
    this.#stacks = this.#settings.stack;
    const { encoded, hasHandles, requiredWorker, copies } = this.#prepare(target, [], this.#settings.call, undefined);
    this.#worker = hasHandles ? requiredWorker : undefined;
    encoded.dispose();
    for (const copy of copies?.values() ?? []) copy.dispose();
  }

  readonly call = (value: unknown, options?: BatchItemOptions | number): Promise<unknown> => {
    const trace = startTrace(this.target);
    return trace ? trace.around(() => this.#call(value, options, trace)) : this.#call(value, options, undefined);
  };

  get patience(): number {
    const longest = this.#longestRunTime;
    return longest === undefined ? endLimitOf(this.#pool.gracePeriod) : Math.max(LEAST_PATIENCE_MS, 4 * longest);
  }

  noteRunTime(milliseconds: number): void {
    this.#longestRunTime = Math.max(milliseconds, this.#longestRunTime ?? 0);
  }

  failBecause(reason: EndReason, wasPending?: boolean): void {
    while (this.#unsettled.first) this.#unsettled.first.value.failBecause(reason, wasPending);
  }

  onTurn(lane: Lane): void {
    const patience = this.#patienceOf(lane);
    if (patience > 0) {
      this.#lingering.add(lane);
      return lane.pause(patience);
    }
    // A batch belongs to no caller, least of all to the one whose code happens to be running.
    outsideScopes.runInAsyncScope(() => {
      if (lane.route.form === "undecided") return void this.#decideForm(lane);
      const items = lane.takeBatch(this.#settings.maxSize);
      this.#latestSize = items.length;
      new Batch(this, lane.route, items).start();
    });
  }

  onEmpty(lane: Lane): void {
    if (this.#lanes.get(lane.route.key) === lane) this.#lanes.delete(lane.route.key);
    this.#lingering.delete(lane);
  }

  send(route: Route, batch: unknown, first: Item, options: RequestOptions, trace: Trace | undefined): PoolCall {
    const request = this.#prepare(
      this.target,
      [batch],
      { ...this.#settings.call, ...options, priority: first.priority },
      trace,
    );
    this.#runningBatches++;
    return this.#admit(route, request, first, this.#onBatchSettled);
  }

  rerun(route: Route, groups: Item[][]): void {
    for (const group of groups) {
      for (const item of group) {
        item.company = group;
        this.#laneOf(route).add(item);
      }
    }
    this.#lanes.get(route.key)?.resume();
    this.scheduler.dispatch();
  }

  async #call(
    value: unknown,
    given: BatchItemOptions | number | undefined,
    trace: Trace | undefined,
  ): Promise<unknown> {
    const dispatcher = this.#dispatcher;
    const options = readItemOptions(given, this.#settings.item);
    options.signal?.throwIfAborted();
    const enclosing = dispatcher.enclosingCallback();
    dispatcher.checkOpen(this.target, enclosing !== undefined);
    const block = Block.around(dispatcher, undefined);
    let item: Item;
    try {
      item = new Item(this.target, this.#capture(value), options, trace, this.#forget);
    } catch (error) {
      // The encoder's frames would fill V8's ten, and leave the user's line out of the stack.
      throw new Failure(error).toThrow();
    }
    item.link = this.#unsettled.add(item);
    if (this.#unsettled.size === 1) dispatcher.remember(this);
    const untrack = block?.track((failure) => item.cancel(failure));
    this.#accept(item, this.#routeOf(item.value, { enclosing, block }));
    const outcome = await item.outcome;
    untrack?.();
    return concludeCall(outcome, trace);
  }

  readonly #forget = (item: Item): void => {
    this.#unsettled.remove(item.link!);
    if (this.#unsettled.size === 0) this.#dispatcher.forget(this);
  };

  #capture(value: unknown): Captured {
    if (isTensorLike(value)) return new CapturedTensor(value);
    const isPrimitive = Object(value) !== value && typeof value !== "symbol";
    return isPrimitive ? (value as Captured) : new CapturedValue(value, this.#isInPool);
  }

  readonly #isInPool = (keeper: object): boolean =>
    keeper instanceof PoolWorker && keeper.dispatcher === this.#dispatcher;

  /** Queues a new item, or refuses it. */
  #accept(item: Item, route: Route): void {
    const { scheduler } = this;
    const dispatcher = this.#dispatcher;
    const { signal } = item.options;
    // While the item was captured, a getter in it may have aborted its signal or closed the pool.
    if (signal?.aborted) return item.cancel(new Failure(signal.reason, false));
    if (!dispatcher.isOpen) return item.failBecause(dispatcher.endReason!, false);
    // A free worker is room for one batch only.
    if (!this.#lanes.has(route.key) && scheduler.queued >= this.#pool.maxQueue) scheduler.dispatch();
    if (!route.enclosing && dispatcher.isFull(route.worker)) {
      return item.cancel(new Failure(dispatcher.queueFull(this.target)));
    }
    const lane = this.#laneOf(route);
    lane.add(item);
    if (lane.size !== this.#settings.maxSize) return this.#dispatchSoon();
    if (this.#lingering.delete(lane)) lane.resume();
    scheduler.dispatch();
  }

  /** Under load, the requests that one turn of the event loop reads travel together. A lone one does not wait for that turn. */
  #dispatchSoon(): void {
    if (this.#latestSize > 1 || this.#runningBatches > 0) this.#dispatchAfterTurn();
    else this.#dispatchAfterTick();
  }

  readonly #dispatchAfterTurn = onceAfterTurn(() => this.scheduler.dispatch());
  readonly #dispatchAfterTick = onceAfterTick(() => this.scheduler.dispatch());

  /** An item's route follows from that item alone, so what its function gets never depends on its company. */
  #routeOf(value: Captured, { enclosing, block }: Origin): Route {
    let form: Route["form"] = "list";
    let key: string = form;
    if (value instanceof CapturedTensor) {
      form = this.#stacks === undefined ? "undecided" : this.#stacks ? "stack" : "list";
      key = form === "stack" ? value.kind : form;
    }
    let worker = this.#worker;
    if (value instanceof CapturedValue) {
      if (value.worker instanceof PoolWorker) worker ??= value.worker;
      const preferred = value.worker ?? value.keeper;
      if (preferred) key += ` for ${identityOf(preferred)}`;
    }
    if (enclosing) key += ` in ${identityOf(enclosing.worker)}.${enclosing.id}`;
    if (block) key += ` with ${identityOf(block)}`;
    return { key, form, worker, enclosing, block };
  }

  #laneOf(route: Route): Lane {
    let lane = this.#lanes.get(route.key);
    if (!lane) this.#lanes.set(route.key, (lane = new Lane(route, this)));
    return lane;
  }

  /** Milliseconds for which a lane should go on gathering although a worker is free. Only under load is more to be expected. */
  #patienceOf(lane: Lane): number {
    const { maxSize, maxWait } = this.#settings;
    const { form, enclosing } = lane.route;
    const isUnderLoad = this.#runningBatches > 0 && lane.size > 1;
    const mayGrow = lane.size < maxSize && lane.isGathering && form !== "undecided" && !enclosing;
    return maxWait > 0 && isUnderLoad && mayGrow ? lane.openedAt + maxWait - performance.now() : 0;
  }

  readonly #onBatchSettled = (call: PoolCall): void => {
    this.#dispatcher.forget(call);
    if (--this.#runningBatches > 0 || this.#lingering.size === 0) return;
    for (const lane of this.#lingering) lane.resume();
    this.#lingering.clear();
    this.#dispatchSoon();
  };

  /** Asks a worker whether the function takes a list, and then moves the lane's tensors to the lanes that fit. */
  async #decideForm(lane: Lane): Promise<void> {
    const { target } = this;
    lane.pause();
    let takesList: unknown;
    try {
      const args = [typeof target === "string" ? target : toProxy(target)];
      const request = this.#prepare("@takesList", args, { retries: 2, priority: lane.priority }, undefined);
      takesList = await this.#admit(lane.route, request, lane, this.#dispatcher.forget).outcome;
    } catch (error) {
      takesList = new Failure(error);
    }
    if (!(takesList instanceof Failure)) this.#stacks ??= !takesList;
    for (const item of lane.takeAll()) {
      if (takesList instanceof Failure) item.settle(takesList);
      else this.#laneOf(this.#routeOf(item.value, lane.route)).add(item);
    }
    this.scheduler.dispatch();
  }

  #prepare(target: string | Member, args: unknown[], options: RequestOptions, trace: Trace | undefined): Request {
    return prepareRequest(this.#dispatcher, this.#pool.source.copier, target, args, options, trace);
  }

  #admit(
    { enclosing, block }: Origin,
    request: Request,
    { serial }: Ranked,
    onSettled: (call: PoolCall) => void,
  ): PoolCall {
    if (block?.worker instanceof PoolWorker) request.requiredWorker ??= block.worker;
    const call = new PoolCall(request, onSettled, serial);
    // A rerun may come after the callback's worker has gone.
    this.#dispatcher.admit(call, enclosing?.worker.endReason ? undefined : enclosing, false, block);
    return call;
  }
}
