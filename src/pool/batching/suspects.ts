import { Failure } from "../../bridge/calls/failure.js";
import { dispose } from "../../tensor/index.js";
import type { Item, ItemHolder } from "./item.js";

/**
 * The items of a batch whose result could not be split, while each runs alone. Their results wait here until one of them
 * fails, which shows that it was to blame. If none does, the function is wrong for batches, and they all get that error.
 */
export class Suspects implements ItemHolder {
  readonly #count: number;
  readonly #makeError: () => Error;
  /** It is undefined once an item has been found to blame. */
  #results: Map<Item, unknown> | undefined = new Map();

  constructor(items: readonly Item[], makeError: () => Error) {
    this.#count = items.length;
    this.#makeError = makeError;
    // An item whose caller leaves may have been the one.
    for (const item of items) void item.outcome.then(() => this.#clear());
  }

  settle(item: Item, result: unknown): void {
    const results = this.#results;
    if (!results) return item.settle(result);
    item.holder = this;
    if (results.set(item, result).size < this.#count) return;
    this.#results = undefined;
    for (const [each, unwanted] of results) {
      dispose(unwanted);
      each.settle(new Failure(this.#makeError()));
    }
  }

  onLeft(item: Item): void {
    dispose(this.#results?.get(item));
    this.#results?.delete(item);
  }

  #clear(): void {
    const results = this.#results ?? [];
    this.#results = undefined;
    for (const [item, result] of results) item.settle(result);
  }
}
