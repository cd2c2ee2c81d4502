// The time that a worker gets to end, whether it is closed or this thread ends, and the notice when that is too little.

import { performance } from "node:perf_hooks";
import { type OutputTarget, sleepSync, writePastStream } from "./output.js";

export const DEFAULT_GRACE_PERIOD = 5000;
/** Even with no grace for calls, an idle interpreter needs a moment to flush its files. */
const LEAST_END_LIMIT = 1000;
/** How long an exiting thread waits for a killed worker to go, or for room on stderr. */
const LAST_WAIT_MS = 1000;

/** What is cut short in a worker that never got to say. */
export const UNKNOWN_WORK = "a running call or thread, any exit handlers";

/** A worker that gets a limited time to end. */
export interface Killable {
  /** Such as "Python worker 1234". It is undefined where a kill cuts none of the user's code short, and needs no notice. */
  readonly name: string | undefined;
  /** Milliseconds from asking the worker to end until `kill`. */
  readonly endLimit: number;
  /** What `kill` would cut short now. */
  unfinished(): string;
  kill(): void;
}

/** A worker of any kind that does not outlive this thread. No method but `kill` may need the event loop. */
export interface OwnedWorker extends Killable {
  /** Other workers depend on it, so it is asked to end only after them. */
  readonly endsLast?: boolean;
  /** For when this thread exits. Output that finds no room by `deadline`, on `performance`'s clock, is dropped. */
  askToEnd(deadline: number): void;
  /** For when this thread exits. Forwards the worker's output, and tells whether it has ended. */
  pollEnd(): boolean;
}

const owned = new Set<OwnedWorker>();
const polls = new Set<() => void>();

export function endLimitOf(gracePeriod = DEFAULT_GRACE_PERIOD): number {
  return Math.max(gracePeriod, LEAST_END_LIMIT);
}

/** The notice of a kill, up to the list of what was cut short. */
export function noticeStart({ name, endLimit }: Killable): string {
  return `tensorspan: ${name} had not ended after ${endLimit} ms and was killed. Raise gracePeriod to wait longer. Cut short: `;
}

function cutShort(worker: Killable, tell: (notice: string) => void): void {
  const notice = `${noticeStart(worker)}${worker.unfinished()}.\n`;
  worker.kill();
  if (worker.name !== undefined) tell(notice);
}

/** Waits for `ended`, and kills the worker if that takes longer than its limit. */
export async function limitEnd(worker: Killable, ended: Promise<unknown>, stderr: OutputTarget): Promise<void> {
  const tell = (notice: string): void => {
    if (stderr !== "ignore" && stderr !== process.stderr && stderr.writable) stderr.write(notice);
    else console.error(notice.trimEnd());
  };
  let immediate: NodeJS.Immediate | undefined;
  // If the event loop was blocked, it has yet to hear of an end that came in time.
  const expire = (): void => void (immediate = setImmediate(cutShort, worker, tell));
  const timer = worker.endLimit === Infinity ? undefined : setTimeout(expire, worker.endLimit);
  await ended;
  clearTimeout(timer);
  clearImmediate(immediate);
}

function endTogether(workers: OwnedWorker[], waiting: OwnedWorker[]): void {
  const start = performance.now();
  const tell = (notice: string): void =>
    void writePastStream(process.stderr, Buffer.from(notice), performance.now() + LAST_WAIT_MS);
  for (const worker of workers) worker.askToEnd(start + worker.endLimit);
  const left = new Set(workers);
  const killed = new Map<OwnedWorker, number>();
  while (left.size > 0) {
    sleepSync(1);
    for (const worker of waiting) worker.pollEnd();
    for (const worker of left) {
      const now = performance.now();
      if (worker.pollEnd() || now > (killed.get(worker) ?? Infinity) + LAST_WAIT_MS) {
        left.delete(worker);
      } else if (now > start + worker.endLimit && !killed.has(worker)) {
        killed.set(worker, now);
        cutShort(worker, tell);
      }
    }
    for (const poll of polls) poll();
  }
}

function endAll(): void {
  const [first, last] = [[...owned].filter((each) => !each.endsLast), [...owned].filter((each) => each.endsLast)];
  endTogether(first, last);
  endTogether(last, []);
}

/** Has this thread's exit wait for the worker to end, within its limit. Returns the function that undoes that. */
export function endOnExit(worker: OwnedWorker): () => void {
  if (owned.size === 0) process.on("exit", endAll);
  owned.add(worker);
  return () => {
    if (owned.delete(worker) && owned.size === 0) process.off("exit", endAll);
  };
}

/** Has `poll` run again and again while this thread's exit waits for workers. Returns the function that undoes that. */
export function pollOnExit(poll: () => void): () => void {
  polls.add(poll);
  return () => void polls.delete(poll);
}
