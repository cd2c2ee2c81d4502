import { onAbort } from "../abort.js";
import { Failure } from "../bridge/calls/failure.js";
import type { CallOptions } from "../bridge/calls/options.js";
import { isSliceOver, nextSlice } from "../event-loop.js";
import { LinkedList } from "../linked-list.js";
import { dispose } from "../tensor/index.js";

export interface MapOptions extends CallOptions {
  /** How many items may have been taken and not yet yielded. The default is twice what the workers run at once. */
  ahead?: number | undefined;
}

interface Entry {
  /** This array holds the result or a `Failure`, once there is one. */
  settled?: [unknown];
}

async function* itemsOf(items: Iterable<unknown> | AsyncIterable<unknown>): AsyncGenerator {
  yield* items;
}

/** Runs up to `ahead` items at once. A result is yielded as soon as it is due, even while the source has no item. */
export async function* mapInOrder(
  run: (item: unknown, signal: AbortSignal) => Promise<unknown>,
  items: Iterable<unknown> | AsyncIterable<unknown>,
  ahead: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<unknown, void> {
  signal?.throwIfAborted();
  const source = itemsOf(items);
  const entries = new LinkedList<Entry>();
  const stop = new AbortController();
  let isFilling = false;
  let isTaking = false;
  let wantsMore = true;
  let isOver = false;
  let wake: (() => void) | undefined;

  function launch(start: () => Promise<unknown>): void {
    const entry: Entry = {};
    entries.add(entry);
    const settle = (outcome: unknown): void => {
      if (outcome instanceof Failure) wantsMore = false;
      else if (isOver) dispose(outcome);
      entry.settled = [outcome];
      wake?.();
    };
    start().then(settle, (error: unknown) => settle(new Failure(error, false)));
  }

  async function fill(): Promise<void> {
    if (isFilling) return;
    isFilling = true;
    try {
      while (wantsMore && entries.size < ahead) {
        // Each item is sent before the source makes the next.
        isTaking = true;
        const step = await source.next();
        isTaking = false;
        if (step.done) wantsMore = false;
        else if (wantsMore) launch(() => run(step.value, stop.signal));
        if (isSliceOver()) await nextSlice();
      }
    } catch (error) {
      wantsMore = false;
      launch(() => Promise.reject(error));
    }
    isFilling = isTaking = false;
    wake?.();
  }

  function cancel(): void {
    wantsMore = false;
    isOver = true;
    stop.abort();
    while (entries.size > 0) dispose(entries.shift()!.settled);
    wake?.();
  }

  const stopListening = signal && onAbort(signal, cancel);
  try {
    for (;;) {
      if (isSliceOver()) await nextSlice();
      signal?.throwIfAborted();
      const settled = entries.first?.value.settled;
      if (settled) {
        entries.shift();
        if (settled[0] instanceof Failure) throw settled[0].error;
        void fill();
        yield settled[0];
      } else {
        void fill();
        if (entries.size === 0 && !wantsMore) return;
        await new Promise<void>((resolve) => (wake = resolve));
      }
    }
  } finally {
    stopListening?.();
    cancel();
    const closed = source.return(undefined);
    // An async source that is waiting for an item closes only once it has that item, which may be never.
    if (isTaking && Symbol.asyncIterator in Object(items)) closed.catch(() => {});
    else await closed;
  }
}
