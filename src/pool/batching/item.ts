import type { Trace } from "../../bridge/calls/diagnostics.js";
import type { EndReason } from "../../bridge/calls/errors.js";
import { Failure } from "../../bridge/calls/failure.js";
import { watchLimits } from "../../bridge/calls/limits.js";
import { type Member, nameOfTarget } from "../../bridge/handles/reference.js";
import type { Link } from "../../linked-list.js";
import { currentScope } from "../../tensor/internal.js";
import type { Ranked } from "../call-queue.js";
import { nextSerial, type Unsettled } from "../pool-call.js";
import type { CapturedTensor } from "./captured-tensor.js";
import { CapturedValue } from "./captured-value.js";
import type { BatchItemOptions } from "./options.js";

/** A primitive cannot change, and so needs no capturing. */
export type Captured = CapturedTensor | CapturedValue | string | number | bigint | boolean | null | undefined;

/** The queue, the batch or the like that has an item now. */
export interface ItemHolder {
  /** Runs when the item settles without the holder's doing. */
  onLeft(item: Item): void;
}

/** One call of a batched function, from when it is made until it settles, which it does exactly once. */
export class Item implements Ranked, Unsettled {
  readonly value: Captured;
  readonly options: BatchItemOptions;
  readonly trace: Trace | undefined;
  readonly priority: number;
  readonly serial = nextSerial();
  readonly scope = currentScope();
  /** Resolves with the result or a `Failure`, and never rejects. */
  readonly outcome: Promise<unknown>;
  /** The only items that this one may run with, itself among them. It is undefined for an item that may run with any. */
  company: Item[] | undefined;
  retriesLeft: number;
  holder: ItemHolder | undefined;
  /** The item's place among its function's unsettled items. */
  link: Link<Item> | undefined;
  /** A queue sets this. */
  withdraw: (() => void) | undefined;
  isSettled = false;
  readonly #target: string | Member;
  readonly #onSettled: (item: Item) => void;
  readonly #unwatch: (() => void) | undefined;
  #resolve!: (outcome: unknown) => void;

  /** Takes over `value`. */
  constructor(
    target: string | Member,
    value: Captured,
    options: BatchItemOptions,
    trace: Trace | undefined,
    onSettled: (item: Item) => void,
  ) {
    const runsOnce = value instanceof CapturedValue && value.hasIterable;
    this.value = value;
    this.options = options;
    this.trace = trace;
    this.priority = options.priority ?? 0;
    this.company = runsOnce ? [this] : undefined;
    this.retriesLeft = runsOnce ? 0 : (options.retries ?? 0);
    this.#target = target;
    this.#onSettled = onSettled;
    this.outcome = new Promise((resolve) => (this.#resolve = resolve));
    this.#unwatch = watchLimits(target, options, (failure) => this.cancel(failure));
  }

  cancel(failure: Failure): void {
    const { holder } = this;
    this.settle(failure);
    holder?.onLeft(this);
  }

  failBecause(reason: EndReason, wasPending = true): void {
    this.cancel(new Failure(reason(nameOfTarget(this.#target), wasPending)));
  }

  settle(outcome: unknown): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.holder = this.company = undefined;
    this.#unwatch?.();
    this.#resolve(outcome);
    if (typeof this.value === "object") this.value?.dispose();
    this.#onSettled(this);
  }
}
