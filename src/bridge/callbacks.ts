import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import type { Caller } from "./handles/reference.js";
import { PassedIterable } from "./passed-iterables.js";

/** Python is waiting for a running callback, so the calls that the callback makes must not queue in the worker. */
export interface RunningCallback {
  owner: Callbacks;
  caller: Caller;
  id: number;
  isRunning: boolean;
  outer: RunningCallback | undefined;
}

interface Entry {
  value: unknown;
  /** The caller of the call that passed the function. Handles among the function's arguments belong to it. */
  caller: Caller;
  /** The scope and the async context that were current where the function was passed. The function runs in them. */
  context: AsyncResource;
}

const runningCallbacks = new AsyncLocalStorage<RunningCallback>();
let runningCount = 0;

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

/** How many running callbacks of one worker enclose `callback`, counting itself. */
export function depthOf(callback: RunningCallback): number {
  let depth = 1;
  for (let { outer } = callback; outer; outer = outer.outer)
    if (outer.owner === callback.owner && outer.isRunning) depth++;
  return depth;
}

/** Captures the scope and the async context that are current now. */
export function callbackContext(): AsyncResource {
  return new AsyncResource("tensorspan.callback");
}

/** The functions, the iterables and the errors thrown by them that one worker refers to. Their references are negative. */
export class Callbacks {
  readonly #entries = new Map<number, Entry>();
  readonly #running = new Set<RunningCallback>();
  #last = 0;

  add(value: unknown, caller: Caller, context = callbackContext()): number {
    if (value instanceof PassedIterable) value.hold();
    this.#entries.set(--this.#last, { value, caller, context });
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
    if (runningCount === 0) return 0;
    let running = runningCallbacks.getStore();
    while (running && !(running.owner === this && running.isRunning)) running = running.outer;
    return running?.id ?? 0;
  }

  /** Runs `action` as if inside this worker's latest running callback, so that its calls do not wait for that callback. */
  insideLatest<Result>(action: () => Result): Result {
    const latest = [...this.#running].at(-1);
    return latest ? runningCallbacks.run(latest, action) : action();
  }

  /** Runs a callback. `settle` gets the result as soon as it is known, before other code can dispose what it holds. */
  async run(reference: number, id: number, args: unknown[], settle: (result: unknown) => void): Promise<void> {
    const entry = this.#entries.get(reference);
    const value = entry?.value;
    const callback = value instanceof PassedIterable ? (request: unknown) => value.answer(request) : value;
    if (!entry || typeof callback !== "function")
      throw new TypeError("The worker called something that is no function.");
    const running: RunningCallback = { owner: this, caller: entry.caller, id, isRunning: true, outer: undefined };
    runningCount++;
    this.#running.add(running);
    try {
      const result: unknown = entry.context.runInAsyncScope(() => {
        running.outer = runningCallbacks.getStore();
        return runningCallbacks.run(running, () => Promise.resolve(Reflect.apply(callback, undefined, args)));
      });
      settle(await result);
    } finally {
      running.isRunning = false;
      this.#running.delete(running);
      // On Node 20, every promise in the process is slower while the storage is enabled.
      if (--runningCount === 0) runningCallbacks.disable();
    }
  }
}
