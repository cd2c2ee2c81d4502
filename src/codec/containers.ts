// Makes JavaScript's containers from decoded children, and notes in each one's origin what it cannot show.
import { markTuple } from "../values/markers.js";
import { Marked, noteOrigin } from "../values/origin.js";
import { PythonValue } from "../values/python-value.js";
import { newArray } from "../values/tags.js";
import { markFloat } from "./decode-leaves.js";
import { BadValue, malformed } from "./path.js";

type Entry = [key: unknown, value: unknown];

export function unmarked(value: unknown): unknown {
  return value instanceof Marked ? value.value : value;
}

/** Takes over `items`. */
export function toArray(items: unknown[]): unknown[] {
  for (let index = 0; index < items.length; index++) {
    const item = items[index];
    if (typeof item !== "object" || !(item instanceof Marked)) continue;
    (noteOrigin(items).items ??= newArray(items.length))[index] = item;
    items[index] = item.value;
  }
  return items;
}

/** Takes over `items`, which were all floats. */
export function toFloatArray(items: unknown[]): unknown[] {
  for (let index = 0; index < items.length; index++) {
    const item = items[index];
    if (typeof item !== "number") throw malformed("a list of floats with something else in it");
    if (Number.isInteger(item)) (noteOrigin(items).items ??= newArray(items.length))[index] = markFloat(item);
  }
  return items;
}

const accessors: PropertyDescriptor[] = [];

function accessorOf(index: number): PropertyDescriptor {
  return (accessors[index] ??= {
    configurable: true,
    get(this: unknown[]): unknown {
      return this[index];
    },
    set(this: unknown[], value: unknown): void {
      this[index] = value;
    },
  });
}

/** Each name reads and writes its item. */
export function toNamedTuple(names: readonly unknown[], items: unknown[]): unknown[] {
  if (names.length !== items.length) throw malformed("a named tuple without its names");
  names.forEach((name, index) => {
    // An array's length cannot be anything else, and a `then` would make it a promise.
    if (typeof name !== "string" || name === "length" || name === "then" || /^\d/.test(name)) return;
    Object.defineProperty(items, name, accessorOf(index));
  });
  return markTuple(items);
}

function checkDistinct<T extends { size: number }>(collection: T, size: number): T {
  if (collection.size !== size) throw new BadValue("two of its keys are equal in JavaScript.");
  return collection;
}

/** JSON would hold `{}` for any `Map` or `Set`. These forms are the ones that an annotation converts back. */
const JSON_FORM: PropertyDescriptor = {
  configurable: true,
  writable: true,
  value(this: Map<unknown, unknown> | Set<unknown>): unknown {
    if (this instanceof Set) return [...this];
    const nameOf = (key: unknown): string => (key instanceof Date ? key.toJSON() : String(key));
    const hasName = (key: unknown): boolean => Object(key) !== key || key instanceof PythonValue || key instanceof Date;
    const names = [...this.keys()].filter(hasName).map(nameOf);
    if (new Set(names).size < this.size) return [...this];
    return Object.fromEntries([...this.values()].map((value, at) => [names[at], value]));
  },
};

function withJsonForm<T extends object>(collection: T): T {
  return Object.defineProperty(collection, "toJSON", JSON_FORM);
}

export function noteKey(container: object, key: unknown): void {
  if (key instanceof Marked) (noteOrigin(container).keys ??= new Map()).set(key.value, key);
}

export function noteValue(container: object, key: unknown, value: unknown): void {
  if (value instanceof Marked) (noteOrigin(container).values ??= new Map()).set(key, value);
}

export function toSet(members: unknown[]): Set<unknown> {
  const set = checkDistinct(withJsonForm(new Set(members.map(unmarked))), members.length);
  for (const member of members) noteKey(set, member);
  return set;
}

/** An object with a callable `then` is a promise to `await`, which would call Python and might never settle. */
function isField([key, value]: Entry): boolean {
  return typeof key === "string" && (key !== "then" || typeof value !== "function");
}

function toObject(entries: Entry[]): object {
  // Object.fromEntries defines its keys, so "__proto__" is one like any other.
  const object: object = Object.fromEntries(entries);
  // JavaScript lists the keys that are integers first.
  const mayDiffer = entries.some(([key]) => (key as string).charCodeAt(0) <= 0x39);
  if (mayDiffer && Object.keys(object).some((key, at) => key !== entries[at]![0])) {
    noteOrigin(object).order = new Map(entries.map(([key], at) => [key, at]));
  }
  return object;
}

/** An inherited property may have a setter, or be frozen. */
const SPECIAL_KEYS = new Set(["then", "__proto__", ...Object.getOwnPropertyNames(Object.prototype)]);

/** Whether assigning to this key of an empty object adds a property, after those that it has. */
export function isOrdinaryKey(key: unknown): key is string {
  return typeof key === "string" && !(key.charCodeAt(0) <= 0x39) && !SPECIAL_KEYS.has(key);
}

/** Adds a decoded value by assignment, so the key must be ordinary or the object have no prototype. */
export function addField(object: Record<string, unknown>, key: string, value: unknown): void {
  if (typeof value === "object" && value instanceof Marked) {
    object[key] = value.value;
    noteValue(object, key, value);
  } else {
    object[key] = value;
  }
}

/** Gives a plain object where the keys allow one, and otherwise a `Map`. */
export function toDict(entries: Entry[]): object {
  const hasMarks = entries.some((entry) => entry[0] instanceof Marked || entry[1] instanceof Marked);
  const plain = hasMarks ? entries.map(([key, value]): Entry => [unmarked(key), unmarked(value)]) : entries;
  const dict = plain.every(isField) ? toObject(plain) : checkDistinct(withJsonForm(new Map(plain)), plain.length);
  if (!hasMarks) return dict;
  for (const [key, value] of entries) {
    noteKey(dict, key);
    noteValue(dict, unmarked(key), value);
  }
  return dict;
}
