// How the work of calls shares Node's event loop with the rest of the program.
import { setImmediate } from "node:timers";

/** A chain of awaited calls, or a run of replies, needs no event loop. It gives timers and I/O a turn this often. */
const SLICE_SECONDS = 0.0005;
const RESOLVED = Promise.resolve();

// A test's fake timers replace neither the copies that are taken here nor `uptime`.
// oxlint-disable-next-line typescript/unbound-method -- neither function uses `this`
const { nextTick, uptime } = process;

/** A slice begins with the first work after a turn of the event loop. This is 0 until then. */
let sliceEnd = 0;
/** All workers share one slice, so that their number does not add to the time for which timers wait. */
const waitingForSlice: (() => void)[] = [];

function startSlice(): void {
  sliceEnd = uptime() + SLICE_SECONDS;
  setImmediate(endSlice);
}

function endSlice(): void {
  sliceEnd = 0;
  for (const action of waitingForSlice) nextTick(action);
  waitingForSlice.length = 0;
}

/** Whether more work must wait for the event loop to turn. */
export function isSliceOver(): boolean {
  if (sliceEnd !== 0) return uptime() >= sliceEnd;
  startSlice();
  return false;
}

/** Runs `action` once timers and I/O have had their turn. Call it only when the slice is over. */
export function inNextSlice(action: () => void): void {
  waitingForSlice.push(action);
}

/** Works like `inNextSlice`, for an async function. */
export function nextSlice(): Promise<void> {
  return new Promise(inNextSlice);
}

/** Runs `action` in a tick of this slice, or in the next slice if this one is over. */
export function inSlice(action: () => void): void {
  if (isSliceOver()) inNextSlice(action);
  else nextTick(action);
}

/** Works like `inSlice`, but first lets the callers resume whose replies this tick has delivered. */
export function afterPromiseJobs(action: () => void): void {
  // A tick that a promise job queues runs after all such jobs, while one that a tick queues runs before them.
  void RESOLVED.then(() => inSlice(action));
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
