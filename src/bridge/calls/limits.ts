import { onAbort } from "../../abort.js";
import { type Member, nameOfTarget } from "../handles/reference.js";
import { TimeoutError } from "./errors.js";
import { Failure } from "./failure.js";
import type { RequestOptions } from "./options.js";

/**
 * Calls `cancel` when a call's signal aborts or its timeout passes. Returns the function that stops watching, or
 * undefined for a call that has neither limit.
 */
export function watchLimits(
  target: string | Member,
  { signal, timeout = Infinity }: RequestOptions,
  cancel: (failure: Failure) => void,
): (() => void) | undefined {
  if (!signal && timeout === Infinity) return undefined;
  const expire = (): void => cancel(new Failure(new TimeoutError(nameOfTarget(target), timeout)));
  const timer = timeout === Infinity ? undefined : setTimeout(expire, timeout);
  const stopListening = signal && onAbort(signal, () => cancel(new Failure(signal.reason, false)));
  return () => {
    clearTimeout(timer);
    stopListening?.();
  };
}
