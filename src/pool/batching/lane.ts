import { performance } from "node:perf_hooks";
import type { Block } from "../../bridge/blocks/block.js";
import type { EndReason } from "../../bridge/calls/errors.js";
import { startTimeout } from "../../bridge/calls/timeouts.js";
import type { Member } from "../../bridge/handles/reference.js";
import { CallQueue } from "../call-queue.js";
import type { WorkerCallback } from "../dispatcher.js";
import type { CallRunner, Turn } from "../pool-call.js";
import type { Scheduler } from "../scheduler.js";
import type { Item, ItemHolder } from "./item.js";

/** What items have in common if they may share a batch. */
export interface Route {
  /** Equal for equal routes. */
  readonly key: string;
  /** The tensors of a function whose annotation has yet to be read are `"undecided"`. */
  readonly form: "stack" | "list" | "undecided";
  /** The worker that has the handles of the items, or of the target. */
  readonly worker: CallRunner | undefined;
  /** The callback and the block that the items come from. */
  readonly enclosing: WorkerCallback | undefined;
  readonly block: Block | undefined;
}

export interface LaneOwner {
  readonly target: string | Member;
  readonly scheduler: Scheduler;
  /** Takes items from the lane, or pauses it. */
  onTurn(lane: Lane): void;
  onEmpty(lane: Lane): void;
}

/** The waiting items of one route. A lane has one place in the pool's queue, with the rank of its first item. */
export class Lane implements Turn, ItemHolder {
  readonly route: Route;
  priority = 0;
  serial = 0;
  withdraw: (() => void) | undefined;
  /** When the lane got its first item. */
  readonly openedAt = performance.now();
  isPaused = false;
  readonly #owner: LaneOwner;
  readonly #items = new CallQueue<Item>();
  #stopTimeout: (() => void) | undefined;

  constructor(route: Route, owner: LaneOwner) {
    this.route = route;
    this.#owner = owner;
  }

  get target(): string | Member {
    return this.#owner.target;
  }

  get size(): number {
    return this.#items.size;
  }

  /** Whether the next batch would take further items. */
  get isGathering(): boolean {
    return this.#items.first?.company === undefined;
  }

  /** Dispatch afterwards. */
  add(item: Item): void {
    item.holder = this;
    this.#items.add(item);
    this.#owner.scheduler.callsInTurns++;
    if (this.#items.first === item) this.#requeue();
  }

  /** Removes the items of the next batch, in order. */
  takeBatch(maxSize: number): Item[] {
    const items = this.#items;
    const batch = items.first!.company?.filter((item) => !item.isSettled) ?? [];
    if (batch.length > 0) {
      for (const item of batch) this.#remove(item);
    } else {
      while (batch.length < maxSize && items.first && !items.first.company) batch.push(this.#remove(items.first));
    }
    this.#requeue();
    return batch;
  }

  takeAll(): Item[] {
    const all = this.#items.list().map((item) => this.#remove(item));
    this.#requeue();
    return all;
  }

  /** Leaves the pool's queue until `resume`, or for `milliseconds`. */
  pause(milliseconds = Infinity): void {
    this.isPaused = true;
    this.withdraw?.();
    if (milliseconds === Infinity) return;
    this.#stopTimeout = startTimeout(milliseconds, () => {
      this.resume();
      this.#owner.scheduler.dispatch();
    });
  }

  /** Dispatch afterwards. */
  resume(): void {
    if (!this.isPaused) return;
    this.isPaused = false;
    this.#stopTimeout?.();
    this.#requeue();
  }

  take(): void {
    this.#owner.onTurn(this);
  }

  failBecause(reason: EndReason, wasPending?: boolean): void {
    for (const item of this.takeAll()) item.failBecause(reason, wasPending);
  }

  onLeft(item: Item): void {
    const wasFirst = this.#items.first === item;
    this.#remove(item);
    if (wasFirst) this.#requeue();
  }

  #remove(item: Item): Item {
    item.withdraw!();
    item.holder = undefined;
    this.#owner.scheduler.callsInTurns--;
    return item;
  }

  #requeue(): void {
    this.withdraw?.();
    const { first } = this.#items;
    if (!first) {
      this.#stopTimeout?.();
      return this.#owner.onEmpty(this);
    }
    const { worker, enclosing, block } = this.route;
    if (worker?.endReason) return this.failBecause(worker.endReason, false);
    if (this.isPaused) return;
    // The worker is waiting for the callback, so the callback's items must wait for no worker.
    if (enclosing ?? block) return this.#takeSoon();
    this.priority = first.priority;
    this.serial = first.serial;
    this.#owner.scheduler.enqueue(this, worker);
  }

  #takeSoon(): void {
    let isWithdrawn = false;
    this.withdraw = () => (isWithdrawn = true);
    queueMicrotask(() => isWithdrawn || this.take());
  }
}
