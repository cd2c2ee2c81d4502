// What a value was in Python or in a file, beyond what JavaScript can show. The decoder notes it on each object that it
// makes, and the encoder reads it there, so that the value goes back as what it was.
import { types } from "node:util";
import { newArray, type Wire } from "./tags.js";

/** Stands for a worker that keeps objects. */
export interface Keeper {
  call(target: string, args: readonly unknown[]): Promise<unknown>;
}

/** An object that a worker keeps for a value that it has sent. Any other worker gets the value without it. */
export interface Kept {
  readonly caller: Keeper;
  release(): void;
}

/** One row of a message's table of classes. Only a worker reads `name`. */
export interface PythonClass {
  readonly name: string;
  /** The names of a record's or a named tuple's fields. */
  readonly fields: readonly string[] | null;
  /** The class itself, where its name does not lead to it. */
  readonly kept: Kept | undefined;
}

/** The value stands for an instance of `type`, whose other attributes are packed or kept in the worker. */
export interface Instance {
  readonly type: PythonClass;
  readonly attributes: Buffer | Kept | null;
}

/** The value stands for an object that the worker keeps, such as a tensor with its autograd graph. */
export interface Original {
  readonly original: Kept;
}

/** The value stands for what a checkpoint had, such as an `OrderedDict`. `saved` is the packed record that says so. */
export interface Saved {
  readonly saved: Buffer;
}

export type Wrapper = Instance | Original | Saved;

/** A number or a text with what it was: a whole float, or an instance of a class such as an enum. */
export class Marked {
  readonly value: unknown;
  readonly isFloat: boolean;
  /** The innermost comes first. */
  readonly wrappers: readonly Wrapper[];

  constructor(value: unknown, isFloat: boolean, wrappers: readonly Wrapper[]) {
    this.value = value;
    this.isFloat = isFloat;
    this.wrappers = wrappers;
  }
}

export class Origin {
  isTuple = false;
  /** A checkpoint had the value at several places, or inside itself. */
  isShared = false;
  /** The innermost comes first. */
  wrappers: Wrapper[] | undefined;
  /** The class of a plain object that was a dataclass or the like. */
  record: Instance | undefined;
  /** The marked items of an array, by index. */
  items: (Marked | undefined)[] | undefined;
  /** The marked values of a dict, by key. */
  values: Map<unknown, Marked> | undefined;
  /** The marked keys of a `Map` or members of a `Set`, by their values. */
  keys: Map<unknown, Marked> | undefined;
  /** Each key's position, where JavaScript lists an object's keys in another order. */
  order: Map<unknown, number> | undefined;
  /** The children that a record, or a container inside one, arrived with. They show what the program has changed. */
  children: readonly unknown[] | undefined;
  /** The library that a tensor came from, where its worker has said. */
  library: string | undefined;
  /** For a tensor that JavaScript computed from one in an autograd graph, the worker that has the graph. */
  cutFrom: Keeper | undefined;
  /** What the worker keeps for this tensor, or for the sparse tensor of which it is a part. */
  graph: Kept | undefined;
  /** The form in which a `Date` arrived, which has its zone and microseconds. */
  date: Wire[] | undefined;
}

/** A constructor that returns an object makes that object the `this` of its subclasses. */
// oxlint-disable-next-line typescript/no-extraneous-class -- see above
class Adopter {
  constructor(target: object) {
    return target;
  }
}

/** Adds a private field to any object. No program can see it, and it costs far less than an entry in a `WeakMap`. */
class WithOrigin extends Adopter {
  readonly #origin = new Origin();

  static find(this: void, value: object): Origin | undefined {
    return #origin in value ? value.#origin : undefined;
  }

  static findOrAdd(this: void, value: object): Origin {
    return (#origin in value ? value : new WithOrigin(value)).#origin;
  }
}

export const originOf = WithOrigin.find;
export const noteOrigin = WithOrigin.findOrAdd;

export function wrappersOf(value: unknown): readonly Wrapper[] | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  return value instanceof Marked ? value.wrappers : originOf(value)?.wrappers;
}

/** A scalar has no place for an origin, so it is marked until its container notes the mark. */
export function wrap(value: unknown, wrapper: Wrapper): unknown {
  if (value instanceof Marked) return new Marked(value.value, value.isFloat, [...value.wrappers, wrapper]);
  if (typeof value === "function") return value;
  if (typeof value !== "object" || value === null) return new Marked(value, false, [wrapper]);
  const wrappers = (noteOrigin(value).wrappers ??= []);
  // A tensor that appears twice is one object.
  const kind = "original" in wrapper ? "original" : "saved";
  if (!(kind in wrapper && wrappers.some((each) => kind in each))) wrappers.push(wrapper);
  return value;
}

/** Lets the worker free what it keeps for a tensor that is being disposed. */
export function releaseOriginal(value: object): void {
  originOf(value)?.graph?.release();
}

/** Gives the items of an array or the members of a set, with a `Marked` for each that arrived as one. */
export function itemsAsReturned(container: object, items: readonly unknown[]): readonly unknown[] {
  const origin = originOf(container);
  if (!origin) return items;
  const { items: marks, keys } = origin;
  if (keys) return items.map((member) => keys.get(member) ?? member);
  if (!marks) return items;
  // An item that has moved, as by sorting, finds its mark by its value.
  let moved: Map<unknown, Marked> | undefined;
  // A named tuple may have a field that is called `map`.
  const marked = [...items];
  for (let index = 0; index < marks.length; index++) {
    const mark = marks[index];
    if (!mark) continue;
    if (Object.is(mark.value, items[index])) marked[index] = mark;
    else (moved ??= new Map()).set(mark.value, mark);
  }
  return moved ? marked.map((item) => valueAsReturned(moved, item, item)) : marked;
}

/** Gives the mark that `marks` has under `key`, if the value is still the one that arrived. */
export function valueAsReturned(marks: ReadonlyMap<unknown, Marked>, key: unknown, value: unknown): unknown {
  const mark = marks.get(key);
  return mark && Object.is(mark.value, value) ? mark : value;
}

/** Gives the entries of a plain object or a `Map` as `itemsAsReturned` does items, in their first order. New keys come last. */
export function entriesAsReturned(container: object): [unknown, unknown][] {
  const entries: [unknown, unknown][] = types.isMap(container) ? [...container] : Object.entries(container);
  const origin = originOf(container);
  if (!origin) return entries;
  const { order, keys, values } = origin;
  if (order) entries.sort(([a], [b]) => (order.get(a) ?? order.size) - (order.get(b) ?? order.size));
  if (!keys && !values) return entries;
  return entries.map(([key, value]) => [keys?.get(key) ?? key, values ? valueAsReturned(values, key, value) : value]);
}

/** Gives a container's children in JavaScript's order, with each key before its value. */
export function childrenOf(container: object): unknown[] {
  if (Array.isArray(container) || container instanceof Set) return [...container];
  if (container instanceof Map) return [...container].flat();
  const keys = Object.keys(container);
  const children = newArray(2 * keys.length);
  for (let at = 0; at < keys.length; at++) {
    children[2 * at] = keys[at];
    children[2 * at + 1] = (container as Record<string, unknown>)[keys[at]!];
  }
  return children;
}

/** Whether the program has changed a record or a part of one, at any depth. */
export function hasChanged(value: unknown): boolean {
  const before = typeof value === "object" && value !== null ? originOf(value)?.children : undefined;
  if (!before) return false;
  const now = Array.isArray(value) ? value : childrenOf(value as object);
  if (now.length !== before.length) return true;
  for (let at = 0; at < before.length; at++) if (!Object.is(now[at], before[at]) || hasChanged(now[at])) return true;
  return false;
}
