import { types } from "node:util";
import { PythonObject } from "../values/python-object.js";

// Node 20 has had this symbol, under this name, only since 20.4.
if (!Symbol.dispose) Object.defineProperty(Symbol, "dispose", { value: Symbol.for("nodejs.dispose") });

export function isObject(value: unknown): value is object {
  return (typeof value === "object" && value !== null) || typeof value === "function";
}

export function isDisposable(value: object): value is Disposable {
  return typeof (value as Partial<Disposable>)[Symbol.dispose] === "function";
}

export function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return !isObject(prototype) || Object.getPrototypeOf(prototype) === null;
}

/** Reads descriptors, so that no getter runs. */
function fieldsOf(value: object): unknown[] {
  return Reflect.ownKeys(value).map((key): unknown => Object.getOwnPropertyDescriptor(value, key)?.value);
}

function childrenOf(value: object, enterInstances: boolean): Iterable<unknown> | undefined {
  // A handle answers every name by asking Python, so it is only ever asked for a symbol.
  if (typeof value === "function" || (types.isProxy(value) && isDisposable(value))) return undefined;
  if (ArrayBuffer.isView(value)) return undefined;
  if (Array.isArray(value)) return Object.values(value);
  if (types.isMap(value)) return [...value.keys(), ...value.values()];
  if (types.isSet(value)) return value;
  return enterInstances || isPlain(value) || value instanceof PythonObject ? fieldsOf(value) : undefined;
}

/**
 * Every object that `root` reaches through arrays, maps, sets, plain objects and Python objects, itself included.
 * With `enterInstances`, also through the fields of class instances. Any depth and cycles are fine.
 */
export function objectsIn(root: unknown, enterInstances: boolean): Set<object> {
  const found = new Set<object>();
  if (isObject(root)) found.add(root);
  // A set's iterator also visits what is added on the way.
  for (const value of found) {
    for (const child of childrenOf(value, enterInstances) ?? []) if (isObject(child)) found.add(child);
  }
  return found;
}
