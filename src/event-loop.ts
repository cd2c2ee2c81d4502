// How the work of calls shares Node's event loop with the rest of the program.
import { setImmediate } from "node:timers";

/** A chain of awaited calls, or a run of replies, needs no event loop. It gives timers and I/O a turn this often. */
const SLICE_SECONDS = 0.0005;

// A test's fake timers replace neither the copies that are taken here nor `uptime`.
// oxlint-disable-next-line typescript/unbound-method -- neither function uses `this`
const { nextTick, uptime } = process;

let sliceEnd = 0;
/** All workers share one slice, so that their number does not add to the time for which timers wait. */
const waitingForSlice: (() => void)[] = [];

function startSlice(): void {
  sliceEnd = uptime() + SLICE_SECONDS;
  for (const action of waitingForSlice) nextTick(action);
  waitingForSlice.length = 0;
}

export function isSliceOver(): boolean {
  return uptime() >= sliceEnd;
}

/** Runs `action` once timers and I/O have had their turn. */
export function inNextSlice(action: () => void): void {
  if (waitingForSlice.push(action) === 1) setImmediate(startSlice);
}

/** Runs `action` in a tick of this slice, or in the next slice if this one is over. */
export function inSlice(action: () => void): void {
  if (isSliceOver()) inNextSlice(action);
  else nextTick(action);
}

/**
 * Returns a function that has `action` run when the event loop next turns, once however often it is called until then.
 * A chain of calls can so share what is costly to set up and to take down, and leave nothing behind.
 */
export function onceAfterTurn(action: () => void): () => void {
  let isDue = false;
  const run = (): void => {
    isDue = false;
    action();
  };
  return () => {
    if (isDue) return;
    isDue = true;
    setImmediate(run);
  };
}
