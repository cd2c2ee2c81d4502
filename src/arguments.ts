import { inspect } from "node:util";
import { type ErrorCode, TensorspanError } from "./errors.js";

/** A short, single-line rendering of any value for a message, with control characters escaped. */
export function describe(value: unknown): string {
  // The rest of a URL may be credentials.
  if (value instanceof URL) return `a URL of ${value.protocol}//${value.host}`;
  const limits = { depth: 0, maxArrayLength: 8, maxStringLength: 60, breakLength: Infinity, compact: true };
  // A value that renders itself, such as a tensor or an error, may take many lines whatever the limits.
  return inspect(value, limits).replace(/\n.*/s, " ...");
}

/** Words every argument error alike: the name, what was wanted and what arrived. */
export function invalidArgument(
  name: string,
  wanted: string,
  got: unknown,
  code: ErrorCode = "ERR_INVALID_ARGUMENT",
): TensorspanError {
  return new TensorspanError(code, `Expected ${name} to be ${wanted}, but got ${describe(got)}.`);
}

/** Lets `undefined` pass, as an option that was left out. */
export function checkCount(name: string, count: unknown, least: number, mayBeInfinite = true): void {
  if (count === undefined || (mayBeInfinite && count === Infinity)) return;
  if (typeof count === "number" && Number.isSafeInteger(count) && count >= least) return;
  throw invalidArgument(name, `a whole number of at least ${least}`, count);
}

export function checkFlag(name: string, value: unknown, fallback: boolean): boolean {
  if (value !== undefined && typeof value !== "boolean") throw invalidArgument(name, "a boolean", value);
  return value ?? fallback;
}

/** Refuses options that are not an object, or that have a key outside `known`, which is most often a typing slip. */
export function checkOptions(name: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw invalidArgument(name, "an object", options);
  }
  for (const key in options) {
    if (!known.includes(key)) throw invalidArgument(`each key of ${name}`, `one of ${known.join(", ")}`, key);
  }
}
