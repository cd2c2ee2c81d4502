import { invalidArgument } from "../arguments.js";

const tuples = new WeakSet<readonly unknown[]>();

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
  tuples.add(items);
  return items;
}

export function isTuple(items: readonly unknown[]): boolean {
  return tuples.has(items);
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
