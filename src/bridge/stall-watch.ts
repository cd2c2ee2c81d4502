// Warns of a callback that may be waiting for a call which is queued behind the callback's own caller.
// Nothing can tell what a promise waits for, so such a deadlock looks like a slow callback, and gets no error.
import { clearInterval, setInterval } from "node:timers";
import { outsideScopes } from "../import-time.js";
import type { RunningCallback } from "./callbacks.js";
import { type Member, nameOfTarget } from "./handles/reference.js";
import { PassedIterable } from "./passed-iterables.js";
import type { PendingCalls } from "./pending-calls.js";
import type { Status } from "./status.js";
import type { PendingCall } from "./worker-calls.js";

const STALL_MS = 5000;
const CHECK_MS = 500;
const NAMES_SHOWN = 8;

/** What a watch reads of its session. */
export interface WatchedSession {
  readonly pending: PendingCalls;
  readonly cancelled: ReadonlySet<number>;
  readonly callbacks: Iterable<RunningCallback>;
  /** The worker's status, if that always says which call is running. */
  readonly status: Status | undefined;
}

/** The watches whose workers wait for a callback's promise. */
const active = new Set<StallWatch>();

function describeCallback({ value }: RunningCallback): string {
  if (value instanceof PassedIterable) return `A step of the ${value.name}`;
  const name: unknown = typeof value === "function" && value.name;
  return typeof name === "string" && name ? `The callback ${name}` : "A callback";
}

function warn(callback: RunningCallback, caller: PendingCall, waiting: (string | Member)[]): void {
  const names = [...new Set(waiting.map(nameOfTarget))];
  const listed = names.slice(0, NAMES_SHOWN).join(", ") + (names.length > NAMES_SHOWN ? " and others" : "");
  const isBlock = caller.target === "@with";
  const outer = isBlock ? "py.with" : nameOfTarget(caller.target);
  const subject = isBlock
    ? "A py.with block has held its worker"
    : `${describeCallback(callback)} has held up ${outer}`;
  const inner = isBlock ? "the block" : "the callback";
  process.emitWarning(
    `${subject} for ${STALL_MS / 1000} s, and these calls are queued behind it: ${listed}. If ${inner} awaits one of ` +
      `them, neither will ever finish. Await that call before ${outer}, or make it inside ${inner}.`,
    "TensorspanWarning",
  );
}

/** Watches one worker's callbacks. One that returns no promise costs it nothing, and the others share one timer. */
export class StallWatch {
  /** Whether the last check found that the worker had done nothing but wait for a callback. */
  isStalled = false;
  readonly #session: WatchedSession;
  #timer: NodeJS.Timeout | undefined;
  #answered = 0;

  constructor(session: WatchedSession) {
    this.#session = session;
  }

  /** Call this when a callback has returned a promise. */
  watch(callback: RunningCallback): void {
    const { pending, status } = this.#session;
    const running = status?.running ?? 0;
    // The worker may already be running a call that the callback has just made.
    if (running !== 0 && pending.get(running)?.within !== callback.id) callback.calledBy = running;
    else callback.calledBy = pending.get(callback.passedBy) ? callback.passedBy : pending.oldestId;
    if (this.#timer) return;
    active.add(this);
    this.#timer = outsideScopes.runInAsyncScope(() => setInterval(() => this.#check(), CHECK_MS).unref());
  }

  #check(): void {
    const { pending } = this.#session;
    const callers = this.#callers();
    const hasAnswered = this.#answered !== pending.answered;
    this.#answered = pending.answered;
    this.isStalled = false;
    if (callers.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      active.delete(this);
      return;
    }
    const served = new Set(Array.from(pending, ([, call]) => call.within));
    let queued: (string | Member)[] | undefined;
    for (const [callback, id] of callers) {
      // A call of its own to another worker will end, unless that worker waits for a callback too.
      const isBusy = served.has(callback.id) || (callback.ownCalls > 0 && active.size === 1);
      if (hasAnswered || isBusy) {
        callback.stalledFor = 0;
        continue;
      }
      this.isStalled = true;
      if (callback.wasWarnedOf) continue;
      queued ??= [...this.#queued(callers), ...(callback.caller.waitingTargets?.() ?? [])];
      callback.stalledFor = queued.length > 0 ? callback.stalledFor + CHECK_MS : 0;
      if (callback.stalledFor < STALL_MS) continue;
      callback.wasWarnedOf = true;
      warn(callback, pending.get(id)!, queued);
    }
  }

  /** The id of the call that waits for each callback. Python has stopped waiting for one whose call has ended. */
  #callers(): Map<RunningCallback, number> {
    const { pending, cancelled, callbacks } = this.#session;
    const isLive = (id: number): boolean => pending.get(id) !== undefined && !cancelled.has(id);
    const callers = new Map<RunningCallback, number>();
    for (const callback of callbacks) {
      // A thread may have called it while some other call was running.
      const id = [callback.calledBy, callback.passedBy].find(isLive);
      if (id !== undefined) callers.set(callback, id);
    }
    return callers;
  }

  /** The targets of the calls that the worker has been sent, and cannot get to while the callers wait. */
  *#queued(callers: Map<RunningCallback, number>): Generator<string | Member> {
    const { pending, cancelled, status } = this.#session;
    const ids = new Set(callers.values());
    // The calls that a callback has made are behind only those of the same callback.
    const levels = new Set([undefined, ...Array.from(ids, (id) => pending.get(id)!.within)]);
    const running = status?.running ?? 0;
    for (const [id, call] of pending) {
      if (ids.has(id) || !levels.has(call.within) || cancelled.has(id) || call.options?.isUnawaited) continue;
      if (call.isRecalled || call.caller.hasSentAhead?.(id)) continue;
      // An `async def` call that waits for its callback on another thread leaves the worker free.
      if (!status || ids.has(running) || (running === 0 && id > status.lastStarted)) yield call.target;
    }
  }
}
