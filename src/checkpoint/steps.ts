// Work on a checkpoint of many tensors is a generator, which yields wherever the event loop may have a turn.
import { inNextSlice, isSliceOver } from "../event-loop.js";

export type Steps<T = void> = Generator<void, T, void>;

/** Work on this many tensors or names takes a fraction of a millisecond. */
const ITEMS_IN_STEP = 512;

/** Calls `work` for each range of the numbers below `count`, and yields between the calls. */
export function* inRanges(count: number, work: (start: number, end: number) => void): Steps {
  for (let start = 0; start < count; start += ITEMS_IN_STEP) {
    if (start > 0) yield;
    work(start, Math.min(start + ITEMS_IN_STEP, count));
  }
}

/** Starts at once. An abort throws the signal's reason into `steps`, which may take further steps to clean up. */
export async function runSteps<T>(steps: Steps<T>, signal: AbortSignal | undefined): Promise<T> {
  let isStopping = false;
  let step = steps.next();
  while (!step.done) {
    if (isSliceOver()) await new Promise<void>(inNextSlice);
    const mustStop = !isStopping && signal?.aborted;
    if (mustStop) isStopping = true;
    step = mustStop ? steps.throw(signal.reason) : steps.next();
  }
  return step.value;
}
