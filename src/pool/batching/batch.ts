import { performance } from "node:perf_hooks";
import { Failure } from "../../bridge/calls/failure.js";
import { mayBeCancelled, type RequestOptions } from "../../bridge/calls/options.js";
import { startTimeout } from "../../bridge/calls/timeouts.js";
import { type Member, nameOfTarget } from "../../bridge/handles/reference.js";
import { TensorspanError } from "../../errors.js";
import type { Tensor } from "../../tensor/index.js";
import { copyOf } from "../../tensor/internal.js";
import { isCrash } from "../call-runs.js";
import type { PoolCall } from "../pool-call.js";
import { BatchTrace } from "./batch-trace.js";
import { CapturedTensor } from "./captured-tensor.js";
import { CapturedValue } from "./captured-value.js";
import type { Item, ItemHolder } from "./item.js";
import type { Route } from "./lane.js";
import { BatchResult, findMismatch, type Mismatch } from "./split.js";
import { Suspects } from "./suspects.js";

export interface BatchOwner {
  readonly target: string | Member;
  /** Milliseconds for which a batch may go on after an item has left, before that item is suspected of holding it up. */
  readonly patience: number;
  noteRunTime(milliseconds: number): void;
  /** Makes the target's call, and has it run as soon as it can. */
  send(route: Route, batch: unknown, first: Item, options: RequestOptions, trace: BatchTrace | undefined): PoolCall;
  /** Puts items back in their lane, where each group is a batch of its own. */
  rerun(route: Route, groups: Item[][]): void;
}

const suspectsOf = new WeakMap<Item, Suspects>();

/** One run of some items: it makes their call, and then settles each of them or has it run again. */
export class Batch implements ItemHolder {
  readonly #owner: BatchOwner;
  readonly #route: Route;
  readonly #items: readonly Item[];
  readonly #trace: BatchTrace | undefined;
  #unsettled: number;
  #call: PoolCall | undefined;
  readonly #startedAt = performance.now();
  #stopTimeout: (() => void) | undefined;

  constructor(owner: BatchOwner, route: Route, items: readonly Item[]) {
    this.#owner = owner;
    this.#route = route;
    this.#items = items;
    this.#trace = items.some((item) => item.trace) ? new BatchTrace(items) : undefined;
    this.#unsettled = items.length;
    for (const item of items) item.holder = this;
  }

  start(): void {
    const items = this.#items;
    const options = { mayCancel: items.every((item) => mayBeCancelled(item.options)) };
    const tensors: Tensor[] = [];
    let outcome: Promise<unknown>;
    try {
      this.#call = this.#owner.send(this.#route, this.#argument(tensors), items[0]!, options, this.#trace);
      outcome = this.#call.outcome;
    } catch (error) {
      outcome = Promise.resolve(new Failure(error));
    }
    for (const tensor of tensors) tensor.dispose();
    void outcome.then((result) => this.#finish(result));
  }

  onLeft(): void {
    const cancel = (): void => this.#call?.cancel(new Failure(undefined));
    if (--this.#unsettled === 0) return cancel();
    const { patience } = this.#owner;
    if (patience < Infinity && this.#call?.isSettled === false) this.#stopTimeout ??= startTimeout(patience, cancel);
  }

  /** Adds the tensors that it makes to `made`. A function may write to its argument and then fail, so a rerun needs the originals. */
  #argument(made: Tensor[]): unknown {
    const mayRunAgain = this.#items.length > 1 || this.#items[0]!.retriesLeft > 0;
    const values = this.#items.map((item) => item.value);
    const note = (tensor: Tensor): Tensor => (made.push(tensor), tensor);
    if (this.#route.form === "stack") return note(CapturedTensor.stack(values as CapturedTensor[], mayRunAgain));
    return values.map((value) => {
      if (value instanceof CapturedTensor) return note(value.toTensor(mayRunAgain));
      if (!(value instanceof CapturedValue)) return value;
      return value.toArgument((tensor) => (mayRunAgain ? note(copyOf(tensor)) : tensor));
    });
  }

  #finish(outcome: unknown): void {
    this.#stopTimeout?.();
    this.#trace?.shareBytes();
    if (outcome instanceof Failure) return this.#recover(outcome);
    this.#owner.noteRunTime(performance.now() - this.#startedAt);
    const result = new BatchResult(outcome);
    const mismatch = findMismatch(outcome, this.#items.length);
    if (mismatch) this.#investigate(mismatch);
    else this.#deliver(result);
    result.dispose();
  }

  #deliver(result: BatchResult): void {
    const items = this.#items;
    for (let index = 0; index < items.length; index++) {
      const item = items[index]!;
      if (item.isSettled) continue;
      try {
        const row = result.take(index, item);
        const suspects = item.company && suspectsOf.get(item);
        if (suspects) suspects.settle(item, row);
        else item.settle(row);
      } catch (error) {
        item.settle(new Failure(error));
      }
    }
  }

  /** Halving finds an item that raises in few calls. A crash costs a worker, so after one the items run alone at once. */
  #recover(failure: Failure): void {
    const left = this.#items.filter((item) => !item.isSettled);
    if (left.length === 0) return;
    const hasCrashed = isCrash(failure);
    if (this.#items.length === 1 && !(hasCrashed && left[0]!.retriesLeft-- > 0)) return left[0]!.settle(failure);
    const half = Math.ceil(left.length / 2);
    this.#owner.rerun(this.#route, hasCrashed ? left.map((item) => [item]) : [left.slice(0, half), left.slice(half)]);
  }

  /** The items run alone, since a part of the batch might have the result's length by chance. */
  #investigate({ code, text }: Mismatch): void {
    const count = this.#items.length;
    const given = `${nameOfTarget(this.#owner.target)} was given ${count} item${count === 1 ? "" : "s"}`;
    const makeError = (): Error => new TensorspanError(code, `${given}, but ${text}`);
    if (count === 1) return this.#items[0]!.settle(new Failure(makeError()));
    const left = this.#items.filter((item) => !item.isSettled);
    const suspects = new Suspects(this.#items, makeError);
    for (const item of left) suspectsOf.set(item, suspects);
    this.#owner.rerun(
      this.#route,
      left.map((item) => [item]),
    );
  }
}
