import { Trace } from "../../bridge/calls/diagnostics.js";
import type { Item } from "./item.js";

/** Passes on what happens to a batch's call to the traces of its items. The call itself is never published. */
export class BatchTrace extends Trace {
  readonly #items: readonly Item[];

  constructor(items: readonly Item[]) {
    super("a batch");
    this.#items = items;
  }

  override send(pid: number | undefined, isQueued: boolean): void {
    this.isQueued = isQueued;
    for (const { trace } of this.#items) trace?.send(pid, isQueued);
  }

  override start(): void {
    this.isQueued = false;
    for (const { trace } of this.#items) trace?.start();
  }

  override recall(): void {
    for (const { trace } of this.#items) trace?.recall();
  }

  /** Gives each item an equal part of the call's bytes. */
  shareBytes(): void {
    for (const { trace } of this.#items) {
      if (!trace) continue;
      trace.sentBytes += Math.round(this.sentBytes / this.#items.length);
      trace.receivedBytes += Math.round(this.receivedBytes / this.#items.length);
    }
  }
}
