// Python's values for which JavaScript has no literal.
import { invalidArgument } from "../arguments.js";
import { noteOrigin, originOf } from "./origin.js";

/**
 * An array that reaches Python as a `tuple`. A tuple that Python returned is one already.
 *
 * @example
 * await py.call("numpy:zeros", [tuple(2, 3)]);
 */
export function tuple<T extends unknown[]>(...items: T): T {
  return markTuple(items);
}

export function markTuple<T extends unknown[]>(items: T): T {
  noteOrigin(items).isTuple = true;
  return items;
}

export function isTuple(items: readonly unknown[]): boolean {
  return originOf(items)?.isTuple === true;
}

/** What {@link float} returns. */
export class Float {
  readonly value: number;

  /** @internal */
  constructor(value: number) {
    this.value = value;
  }

  valueOf(): number {
    return this.value;
  }
}

/**
 * A number that reaches Python as a `float` even when it is whole.
 *
 * @example
 * await py.call("torch:full", [tuple(3), float(1)]); // float32, where a plain 1 gives int64
 */
export function float(value: number): Float {
  if (typeof value !== "number") throw invalidArgument("the argument of float", "a number", value);
  return new Float(value);
}

/** What {@link slice} returns. */
export class Slice {
  readonly start: unknown;
  readonly stop: unknown;
  readonly step: unknown;

  /** @internal */
  constructor(start: unknown, stop: unknown, step: unknown) {
    this.start = start;
    this.stop = stop;
    this.step = step;
  }
}

/**
 * Python's `start:stop:step`, as a key. `null` leaves a bound open. As in Python, a lone argument is the stop.
 *
 * @example
 * await py.getitem(rows, slice(10, null, 2)); // rows[10::2]
 */
export function slice(stop?: unknown): Slice;
export function slice(start: unknown, stop: unknown, step?: unknown): Slice;
export function slice(...bounds: unknown[]): Slice {
  if (bounds.length > 3) throw invalidArgument("the arguments of slice", "a start, a stop and a step", bounds);
  const [start = null, stop = null, step = null] = bounds.length === 1 ? [null, ...bounds] : bounds;
  return new Slice(start, stop, step);
}

/**
 * Python's `...`, as a key.
 *
 * @example
 * await py.getitem(images, tuple(ellipsis, 0)); // images[..., 0]
 */
export const ellipsis: unique symbol = Symbol("ellipsis");
