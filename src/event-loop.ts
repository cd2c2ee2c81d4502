// How the work of calls shares Node's event loop with the rest of the program.
import { setImmediate } from "node:timers";

/** A chain of awaited calls, or a run of replies, needs no event loop. It gives timers and I/O a turn this often. */
const SLICE_SECONDS = 0.0005;
const RESOLVED = Promise.resolve();

// A test's fake timers replace neither the copies that are taken here nor `uptime`.
// oxlint-disable-next-line typescript/unbound-method -- neither function uses `this`
const { nextTick, uptime } = process;

function ignore(): void {}

/** This is 0 between two slices. The next begins with the first work that asks. */
let sliceEnd = 0;
/** All workers share one slice, so that their number does not add to the time for which timers wait. */
const waitingForSlice: (() => void)[] = [];

/** Work that is about to wait calls this, so that what comes after the wait has a new slice at once. */
export const endSliceSoon = onceAfterTurn(() => {
  sliceEnd = 0;
  for (const action of waitingForSlice) nextTick(action);
  waitingForSlice.length = 0;
});

/** Whether more work must wait for the event loop to turn. */
export function isSliceOver(): boolean {
  const now = uptime();
  sliceEnd ||= now + SLICE_SECONDS;
  return now >= sliceEnd;
}

/** Runs `action` once timers and I/O have had their turn. */
export function inNextSlice(action: () => void): void {
  waitingForSlice.push(action);
  endSliceSoon();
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
  // A caller resumes in the second job after its reply, and need not wait for this one.
  void RESOLVED.then(ignore).then(() => inSlice(action));
}

/**
 * Returns a function that has `action` run when the event loop next turns, once however often it is called until then.
 * A chain of calls can so share what is costly to set up and to take down, and leave nothing behind.
 */
export function onceAfterTurn(action: () => void): () => void {
  return once(setImmediate, action);
}

/** Works like `onceAfterTurn`, but `action` runs as soon as this tick's promise jobs have. */
export function onceAfterTick(action: () => void): () => void {
  return once((run) => void RESOLVED.then(() => nextTick(run)), action);
}

function once(schedule: (run: () => void) => unknown, action: () => void): () => void {
  let isDue = false;
  const run = (): void => {
    isDue = false;
    action();
  };
  return () => {
    if (isDue) return;
    isDue = true;
    schedule(run);
  };
}
