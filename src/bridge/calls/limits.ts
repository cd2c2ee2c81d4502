import { onAbort } from "../../abort.js";
import { type Member, nameOfTarget } from "../handles/reference.js";
import { TimeoutError } from "./errors.js";
import { Failure } from "./failure.js";
import type { RequestOptions } from "./options.js";
import { startTimeout } from "./timeouts.js";

/**
 * Calls `cancel` when a call's signal aborts or its timeout passes. Returns the function that stops watching, or
 * undefined for a call that has neither limit.
 */
export function watchLimits(
  target: string | Member,
  { signal, timeout = Infinity }: RequestOptions,
  cancel: (failure: Failure) => void,
): (() => void) | undefined {
  const stopListening = signal && onAbort(signal, () => cancel(new Failure(signal.reason, false)));
  if (timeout === Infinity) return stopListening;
  const stopTimeout = startTimeout(timeout, () => cancel(new Failure(new TimeoutError(nameOfTarget(target), timeout))));
  if (!stopListening) return stopTimeout;
  return () => {
    stopTimeout();
    stopListening();
  };
}
