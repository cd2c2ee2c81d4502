import { invalidArgument } from "./arguments.js";

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

function notify(this: AbortSignal): void {
  for (const listener of listenersOf.get(this) ?? []) listener();
}

/**
 * Calls `listener` when `signal` aborts, and returns the function that undoes this. The signal gets one listener of
 * ours however many calls share it: each added one costs a walk of the others, and the eleventh prints a warning.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersOf.get(signal) ?? new Set();
  if (listeners.size === 0) {
    listenersOf.set(signal, listeners);
    signal.addEventListener("abort", notify);
  }
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener("abort", notify);
  };
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal === undefined) return;
  if (typeof signal?.addEventListener !== "function" || typeof signal.throwIfAborted !== "function") {
    throw invalidArgument("signal", "an AbortSignal", signal);
  }
}
