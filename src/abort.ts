import { invalidArgument } from "./arguments.js";
import { onceAfterTurn } from "./event-loop.js";
import { LinkedList } from "./linked-list.js";

/** A signal's one listener of ours. Each added listener costs a walk of the others, and the eleventh prints a warning. */
class SharedListener {
  readonly #signal: AbortSignal;
  readonly #listeners = new LinkedList<() => void>();
  #isAttached = false;
  #wasDetached = false;
  #detachSoon: (() => void) | undefined;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  add(listener: () => void): () => void {
    if (!this.#isAttached) this.#signal.addEventListener("abort", this.#notify);
    this.#isAttached = true;
    const link = this.#listeners.add(listener);
    return () => {
      this.#listeners.remove(link);
      if (this.#listeners.size > 0) return;
      // A signal that has come back is likely to serve a chain of calls, which should not each attach and detach.
      if (this.#wasDetached) (this.#detachSoon ??= onceAfterTurn(() => this.#detachIfUnused()))();
      else this.#detachIfUnused();
    };
  }

  readonly #notify = (): void => {
    while (this.#listeners.size > 0) this.#listeners.shift()!();
    this.#detachIfUnused();
  };

  #detachIfUnused(): void {
    if (!this.#isAttached || this.#listeners.size > 0) return;
    this.#signal.removeEventListener("abort", this.#notify);
    this.#isAttached = false;
    this.#wasDetached = true;
  }
}

const sharedListeners = new WeakMap<AbortSignal, SharedListener>();

/** Calls `listener` when `signal` aborts, and returns the function that undoes this. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  let shared = sharedListeners.get(signal);
  if (!shared) sharedListeners.set(signal, (shared = new SharedListener(signal)));
  return shared.add(listener);
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal === undefined) return;
  if (typeof signal?.addEventListener !== "function" || typeof signal.throwIfAborted !== "function") {
    throw invalidArgument("signal", "an AbortSignal", signal);
  }
}
