// JavaScript has one kind of number, and lists an object's integer-like keys first. What a file had beyond that is kept
// here, for each container that needs it, so that saving what was loaded changes nothing. Calls never look here.
import { types } from "node:util";
import { Float } from "../values/markers.js";
import { OBJECT_FIELDS } from "../values/python-object.js";
import { Tag } from "../protocol.js";

interface Original {
  /** The whole floats, by index or key. */
  floats?: Map<unknown, number>;
  /** The whole floats among a map's keys or a set's members. */
  floatKeys?: Set<unknown>;
  /** Each key's position, where the object's order differs. */
  order?: Map<unknown, number>;
}

const originals = new WeakMap<object, Original>();

function originalOf(container: object): Original {
  const original = originals.get(container) ?? {};
  originals.set(container, original);
  return original;
}

function isWholeFloat(wire: unknown): boolean {
  return Array.isArray(wire) && wire[0] === Tag.float;
}

function rememberChild(container: object, key: unknown, wire: unknown, value: unknown): void {
  if (isWholeFloat(wire)) (originalOf(container).floats ??= new Map()).set(key, Number(value));
  else remember(wire, value);
}

function rememberKey(container: object, wire: unknown, key: unknown): void {
  if (isWholeFloat(wire)) (originalOf(container).floatKeys ??= new Set()).add(key);
  else remember(wire, key);
}

function rememberObject(wire: unknown[], object: object): void {
  const keys: string[] = [];
  for (let i = 1; i < wire.length; i += 2) {
    const [name, child] = [wire[i], wire[i + 1]];
    const key = Array.isArray(name) && Buffer.isBuffer(name[1]) ? name[1].toString("utf16le") : String(name);
    keys.push(key);
    if (Array.isArray(child) && child[0] !== Tag.tensor) rememberChild(object, key, child, Reflect.get(object, key));
  }
  if (keys.some((key) => key.charCodeAt(0) <= 0x39) && Object.keys(object).some((key, at) => key !== keys[at])) {
    originalOf(object).order = new Map(keys.map((key, at) => [key, at]));
  }
}

/** `value` is what `wire` has just been decoded to. */
export function remember(wire: unknown, value: unknown): void {
  if (!Array.isArray(wire) || typeof value !== "object" || value === null) return;
  let at = 1;
  if (Array.isArray(value)) {
    value.forEach((child, index) => rememberChild(value, index, wire[index + 1], child));
  } else if (types.isSet(value)) {
    for (const member of value) rememberKey(value, wire[at++], member);
  } else if (types.isMap(value)) {
    for (const [key, child] of value) {
      rememberKey(value, wire[at++], key);
      rememberChild(value, key, wire[at++], child);
    }
  } else if (wire[0] === Tag.dict) {
    rememberObject(wire, value);
  } else if (wire[0] === Tag.object) {
    OBJECT_FIELDS.forEach((field, index) => rememberChild(value, field, wire[index + 3], Reflect.get(value, field)));
  }
}

function restoreChild({ floats }: Original, key: unknown, child: unknown): unknown {
  return typeof child === "number" && floats?.get(key) === child ? new Float(child) : child;
}

function restoreKey({ floatKeys }: Original, key: unknown): unknown {
  return typeof key === "number" && floatKeys?.has(key) ? new Float(key) : key;
}

export function restoreChildren(container: object, children: readonly unknown[]): readonly unknown[] {
  const original = originals.get(container);
  return original
    ? children.map((child, index) => restoreKey(original, restoreChild(original, index, child)))
    : children;
}

/** Keys that are new come last. */
export function restoreEntries(container: object, entries: [unknown, unknown][]): [unknown, unknown][] {
  const original = originals.get(container);
  if (!original) return entries;
  const { order } = original;
  if (order) entries.sort(([a], [b]) => (order.get(a) ?? order.size) - (order.get(b) ?? order.size));
  return entries.map(([key, child]) => [restoreKey(original, key), restoreChild(original, key, child)]);
}
