import { checkSignal } from "../../abort.js";
import { checkCount, checkOptions, invalidArgument } from "../../arguments.js";
import type { Stream } from "../handles/stream.js";
import { checkKeywords, joinKeywords, type Keywords, type PythonMapping, snapshotKeywords } from "./keywords.js";

/** The library whose arrays a Python function gets, where its annotations do not say. */
export type ArrayLibrary = "numpy" | "torch" | "jax";

export interface CallOptions {
  /** Keyword arguments: an object, a Map, a handle of a mapping, or an array of those. One that is `undefined` is left out. */
  kwargs?: Keywords | undefined;
  /** Rejects the call with the signal's reason, and interrupts Python. It also covers a returned generator's steps. */
  signal?: AbortSignal | undefined;
  /** Cancels the call after this many milliseconds, with `ERR_TIMEOUT`. Each step of a returned generator gets as long again. */
  timeout?: number | undefined;
  arrays?: ArrayLibrary | undefined;
  /** `"handle"` leaves the result in Python, whatever its type. `"value"` converts it as `py.value` does. */
  result?: "handle" | "value" | undefined;
  /** In a pool, how many more times the call may start after its worker has died running it. The default is 0. */
  retries?: number | undefined;
  /** In a pool, waiting calls start in order of this number, highest first. The default is 0. It also covers a returned generator's steps. */
  priority?: number | undefined;
}

export interface RequestOptions extends Omit<CallOptions, "result"> {
  /** `"arrays"` leaves the result's arrays and tensors in Python, and sends the rest as usual. */
  result?: CallOptions["result"] | "arrays";
  /** Whether the handles in the result leave the arrays of their own results in Python. */
  handlesKeepArrays?: boolean | undefined;
  /** Nobody waits for the answer, so the request does not keep Node alive. */
  isUnawaited?: boolean | undefined;
  /** The request may be cancelled, although it has no signal or timeout. */
  mayCancel?: boolean | undefined;
  /** The stream that the request steps. Cancelling the request leaves that stream. */
  stream?: Stream | undefined;
}

const MAX_DELAY = 2 ** 31 - 1;
/** The names of a call's options, apart from `kwargs`. */
export const CALL_SETTINGS = ["signal", "timeout", "arrays", "result", "retries", "priority"];
const CALL_OPTIONS = ["kwargs", ...CALL_SETTINGS];
const NO_OPTIONS: CallOptions = {};

export function checkArrays(arrays: unknown): void {
  if (arrays === undefined || arrays === "numpy" || arrays === "torch" || arrays === "jax") return;
  throw invalidArgument("arrays", '"numpy", "torch" or "jax"', arrays);
}

export function checkDelay(name: string, delay: unknown): void {
  if (delay === undefined || delay === Infinity || (typeof delay === "number" && delay >= 0 && delay <= MAX_DELAY))
    return;
  throw invalidArgument(name, `milliseconds from 0 to ${MAX_DELAY}, or Infinity`, delay);
}

export function checkPriority(priority: unknown): void {
  if (priority === undefined || (typeof priority === "number" && !Number.isNaN(priority))) return;
  throw invalidArgument("priority", "a number", priority);
}

export function mayBeCancelled({ signal, timeout = Infinity, mayCancel = false }: RequestOptions): boolean {
  return signal !== undefined || timeout !== Infinity || mayCancel;
}

/** Merges two sets of options. Those of `preferred` win, except where they are undefined. */
export function mergeOptions(base: CallOptions, preferred = NO_OPTIONS): CallOptions {
  const { signal = base.signal, timeout = base.timeout, arrays = base.arrays, result = base.result } = preferred;
  const { retries = base.retries, priority = base.priority } = preferred;
  return { kwargs: joinKeywords(base.kwargs, preferred.kwargs), signal, timeout, arrays, result, retries, priority };
}

export function checkCallOptions(options: CallOptions, known: readonly string[] = CALL_OPTIONS): void {
  checkOptions("options", options, known);
  const { kwargs: keywords, signal, timeout, arrays, result } = options;
  if (keywords !== undefined) checkKeywords(keywords);
  checkSignal(signal);
  checkDelay("timeout", timeout);
  checkArrays(arrays);
  checkCount("retries", options.retries, 0);
  checkPriority(options.priority);
  if (result !== undefined && result !== "handle" && result !== "value") {
    throw invalidArgument("result", '"handle" or "value"', result);
  }
}

export declare const kwargsTypes: unique symbol;

/** What {@link kwargs} returns. `Names` lets a signature refuse unknown keywords, and `Mode` is the `result` option. */
export class Kwargs<Values extends object = object, Names = PropertyKey, Mode = unknown> {
  /** Carries the types for the compiler; it is never set. */
  declare readonly [kwargsTypes]: { values: Values; names: Names; mode: Mode };
  /** @internal */
  readonly options: CallOptions;

  /** @internal */
  constructor(options: CallOptions) {
    this.options = options;
  }
}

type Settings<Mode> = Omit<CallOptions, "kwargs" | "result"> & { result?: Mode };

/**
 * Spreads a Python mapping, a Map, or an array of mappings of which a later one wins. The compiler checks no keyword.
 *
 * @example
 * await model(kwargs([encoding, { labels }]));
 */
export function kwargs<Mode extends CallOptions["result"] = undefined>(
  mappings: PythonMapping | ReadonlyMap<string, unknown> | readonly object[],
  options?: Settings<Mode>,
): Kwargs<never, never, NoInfer<Mode>>;
/**
 * Keyword arguments and call options, as the last argument of a call on a handle.
 *
 * @example
 * await model.fit(images, labels, kwargs({ epochs: 5 }, { signal }));
 */
export function kwargs<const Values extends object, Mode extends CallOptions["result"] = undefined>(
  values: Values,
  options?: Settings<Mode>,
): Kwargs<Values, NoInfer<keyof Values>, NoInfer<Mode>>;
export function kwargs(values: unknown, options?: Settings<CallOptions["result"]>): Kwargs {
  const keywords = snapshotKeywords(values);
  if (options !== undefined) checkCallOptions(options, CALL_SETTINGS);
  const { signal, timeout, arrays, result, retries, priority } = options ?? NO_OPTIONS;
  return new Kwargs({ kwargs: keywords, signal, timeout, arrays, result, retries, priority });
}
