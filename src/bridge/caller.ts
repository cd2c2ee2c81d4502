// What a call is, whether it goes straight to a worker or through a pool.
import { onAbort } from "../abort.js";
import { TensorspanError } from "../errors.js";
import { restack, TimeoutError } from "./errors.js";
import type { RequestOptions } from "./options.js";
import type { Member } from "./reference.js";

/** How a pending call learns that it has failed. Unless `isOurs`, the error is the user's and is thrown untouched. */
export class Failure {
  readonly error: unknown;
  readonly #isOurs: boolean;

  constructor(error: unknown, isOurs = true) {
    this.error = error;
    this.#isOurs = isOurs;
  }

  /** For the function that awaited the call, whose callers the stack then shows. */
  toThrow(): unknown {
    // oxlint-disable-next-line typescript/unbound-method -- it only marks where the stack starts
    if (this.#isOurs && this.error instanceof TensorspanError) restack(this.error, this.toThrow);
    return this.error;
  }
}

export function nameOf(target: string | Member): string {
  if (typeof target !== "string") return target.name;
  return target.startsWith("@") ? `the ${target.slice(1)} request` : target;
}

/** Calls `cancel` when the signal aborts or the timeout passes. Returns the function that stops watching, if needed. */
export function watchLimits(
  target: string | Member,
  { signal, timeout = Infinity }: RequestOptions,
  cancel: (failure: Failure) => void,
): (() => void) | undefined {
  if (!signal && timeout === Infinity) return undefined;
  const expire = (): void => cancel(new Failure(new TimeoutError(nameOf(target), timeout)));
  const timer = timeout === Infinity ? undefined : setTimeout(expire, timeout);
  const stopListening = signal && onAbort(signal, () => cancel(new Failure(signal.reason, false)));
  return () => {
    clearTimeout(timer);
    stopListening?.();
  };
}
