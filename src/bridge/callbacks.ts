import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { onceAfterTurn } from "../event-loop.js";
import { type Link, LinkedList } from "../linked-list.js";
import type { Caller } from "./handles/reference.js";
import { isPromiseLike, PassedIterable } from "./passed-iterables.js";

/** Python is waiting for a running callback, so the calls that the callback makes must not queue in the worker. */
export interface RunningCallback {
  owner: Callbacks;
  caller: Caller;
  id: number;
  isRunning: boolean;
  outer: RunningCallback | undefined;
  /** The function or the iterable. */
  value: unknown;
  /** The ids of the call that passed it and of the call that seems to have called it, or 0. */
  passedBy: number;
  calledBy: number;
  /** How many of the calls that it has made, to any worker, have yet to settle. */
  ownCalls: number;
  /** The milliseconds for which it has been seen idle while calls were queued behind its caller. */
  stalledFor: number;
  wasWarnedOf: boolean;
}

interface Entry {
  value: unknown;
  /** The caller of the call that passed the function. Handles among the function's arguments belong to it. */
  caller: Caller;
  /** The scope and the async context that were current where the function was passed. The function runs in them. */
  context: AsyncResource;
  passedBy: number;
}

const runningCallbacks = new AsyncLocalStorage<RunningCallback>();
let runningCount = 0;

// On Node 20, every promise in the process is slower while the storage is enabled, and each switch costs more than a call.
const disableStorageSoon = onceAfterTurn(() => {
  if (runningCount === 0) runningCallbacks.disable();
});

/** Takes a callback's outcome to the worker. When `returned` throws, `threw` gets that error. */
export interface CallbackAnswer {
  returned(result: unknown): void;
  threw(thrown: unknown): void;
}

/** Gives a promise if `callback` returns any thenable. A lazy thenable then starts its work in the current context. */
function invoke(callback: unknown, args: unknown[]): unknown {
  let result: unknown;
  if (typeof callback === "function") result = Reflect.apply(callback, undefined, args);
  else if (callback instanceof PassedIterable) result = callback.answer(args[0]);
  else throw new TypeError("The worker called something that is no function.");
  return isPromiseLike(result) ? Promise.resolve(result) : result;
}

const identities = new WeakMap<object, number>();
let lastIdentity = 0;

/** Returns the same number each time for one function, so that Python can compare callbacks. */
export function identityOf(callback: object): number {
  if (!identities.has(callback)) identities.set(callback, ++lastIdentity);
  return identities.get(callback)!;
}

/** The callback that the current code runs inside. Call it only from the start of a callback's function. */
export function currentCallback(): RunningCallback | undefined {
  return runningCallbacks.getStore();
}

/** The innermost callback, of those that `isWanted` accepts, that the current code runs inside. */
export function findEnclosing(isWanted: (callback: RunningCallback) => boolean): RunningCallback | undefined {
  let running = runningCount === 0 ? undefined : runningCallbacks.getStore();
  while (running && !(running.isRunning && isWanted(running))) running = running.outer;
  return running;
}

/** Counts a call that is being made among the enclosing callback's own. Returns the function that ends that. */
export function countOwnCall(): (() => void) | undefined {
  const callback = runningCount === 0 ? undefined : runningCallbacks.getStore();
  if (!callback) return undefined;
  callback.ownCalls++;
  return () => {
    callback.ownCalls--;
  };
}

/** Captures the scope and the async context that are current now. */
export function callbackContext(): AsyncResource {
  return new AsyncResource("tensorspan.callback");
}

/** The functions, the iterables and the errors thrown by them that one worker refers to. Their references are negative. */
export class Callbacks {
  readonly #entries = new Map<number, Entry>();
  readonly #running = new LinkedList<RunningCallback>();
  readonly #onPromise: (callback: RunningCallback) => void;
  readonly #owns = ({ owner }: RunningCallback): boolean => owner === this;
  #last = 0;

  /** `onPromise` gets each callback that has returned a promise. */
  constructor(onPromise: (callback: RunningCallback) => void) {
    this.#onPromise = onPromise;
  }

  /** The callbacks that have started and not finished. */
  *[Symbol.iterator](): Generator<RunningCallback> {
    yield* this.#running;
  }

  /** `passedBy` is the id of the call that has the value, or 0. */
  add(value: unknown, caller: Caller, passedBy: number, context = callbackContext()): number {
    if (value instanceof PassedIterable) value.hold();
    this.#entries.set(--this.#last, { value, caller, context, passedBy });
    return this.#last;
  }

  /** Gives the program's own object, for a value from Python that refers to it. */
  get(reference: number): unknown {
    const value = this.#entries.get(reference)?.value;
    return value instanceof PassedIterable ? value.handBack() : value;
  }

  /** How an error names what the callback gives to Python. */
  nameOfResult(reference: number): string {
    const value = this.#entries.get(reference)?.value;
    return value instanceof PassedIterable ? `an item of the ${value.name}` : "the callback's result";
  }

  callerOf(reference: number): Caller | undefined {
    return this.#entries.get(reference)?.caller;
  }

  /** `wasDropped` says that Python had the value, and has let go of it. */
  delete(reference: number, wasDropped = false): void {
    const entry = this.#entries.get(reference);
    this.#entries.delete(reference);
    const value = entry?.value;
    if (value instanceof PassedIterable) entry?.context.runInAsyncScope(() => value.release(wasDropped));
  }

  clear(): void {
    for (const reference of this.#entries.keys()) this.delete(reference);
  }

  /** The id of this worker's innermost callback that the current code runs inside, or 0. */
  enclosing(): number {
    return findEnclosing(this.#owns)?.id ?? 0;
  }

  /** Runs `action` as if inside this worker's latest running callback, so that its calls do not wait for that callback. */
  insideLatest<Result>(action: () => Result): Result {
    const latest = this.#running.last?.value;
    return latest ? runningCallbacks.run(latest, action) : action();
  }

  /** Runs a callback. `answer` gets the result as soon as it is known, before other code can dispose what it holds. */
  run(reference: number, id: number, args: unknown[], answer: CallbackAnswer): void {
    const entry = this.#entries.get(reference);
    if (!entry) return answer.threw(new TypeError("The worker called something that is no function."));
    const running: RunningCallback = {
      owner: this,
      caller: entry.caller,
      id,
      isRunning: true,
      outer: undefined,
      value: entry.value,
      passedBy: entry.passedBy,
      calledBy: 0,
      ownCalls: 0,
      stalledFor: 0,
      wasWarnedOf: false,
    };
    const link = this.#running.add(running);
    runningCount++;
    const fail = (thrown: unknown): void => {
      this.#finish(link);
      answer.threw(thrown);
    };
    const succeed = (result: unknown): void => {
      try {
        answer.returned(result);
      } catch (error) {
        return fail(error);
      }
      this.#finish(link);
    };
    let result: unknown;
    try {
      result = entry.context.runInAsyncScope(() => {
        running.outer = runningCallbacks.getStore();
        return runningCallbacks.run(running, invoke, entry.value, args);
      });
    } catch (thrown) {
      return fail(thrown);
    }
    if (!(result instanceof Promise)) return succeed(result);
    result.then(succeed, fail);
    this.#onPromise(running);
  }

  #finish(link: Link<RunningCallback>): void {
    link.value.isRunning = false;
    this.#running.remove(link);
    if (--runningCount === 0) disableStorageSoon();
  }
}
