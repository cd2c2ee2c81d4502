// Decodes a value that the core has cut into portions. The result is what decoding it whole would give.
import { addField, noteKey, noteValue, toArray, toDict, toSet, unmarked } from "../codec/containers.js";
import { decode } from "../codec/decode.js";
import { BadValue } from "../codec/path.js";
import type { Referents } from "../codec/referents.js";
import { SharedValues } from "../codec/shared-values.js";
import type { ContainerInPortions, Portions } from "../native/checkpoint.js";
import { Tag } from "../protocol.js";
import { markTuple } from "../values/markers.js";
import { unpack } from "../values/msgpack.js";
import { itemsAsReturned, noteOrigin, wrap } from "../values/origin.js";
import { OBJECT_FIELDS, PythonObject } from "../values/python-object.js";
import { inRanges, type Steps } from "./steps.js";

/** JavaScript may list a key of this form before those that came earlier. */
const INTEGER = /^\d+$/;

const absent = (): undefined => undefined;

/** What a value's tensors are. */
export type Tensors = Pick<Referents, "tensor" | "savedTensor">;

type PortionReferents = Referents & { shared: SharedValues };

function referentsOf(tensors: Tensors | undefined): Referents {
  return { tensor: absent, ...tensors, handle: absent, function: absent, kept: absent };
}

export function decodeWire<T>(wire: unknown, name: string, tensors?: Tensors): T {
  return decode(wire, referentsOf(tensors), name, "load") as T;
}

/** `children` has keys and values in turn, here and below. */
function* buildObject(children: unknown[]): Steps<object> {
  // While it has no prototype, assigning to "__proto__" adds a property like any other.
  const object: Record<string, unknown> = Object.create(null);
  let hasIntegers = false;
  yield* inRanges(children.length / 2, (start, end) => {
    for (let at = start; at < end; at++) {
      const key = children[2 * at] as string;
      addField(object, key, children[2 * at + 1]);
      hasIntegers ||= key.charCodeAt(0) <= 0x39 && INTEGER.test(key);
    }
  });
  Object.setPrototypeOf(object, Object.prototype);
  if (!hasIntegers) return object;
  const order = (noteOrigin(object).order = new Map());
  yield* inRanges(children.length / 2, (start, end) => {
    for (let at = start; at < end; at++) order.set(children[2 * at], at);
  });
  return object;
}

/** Fills an empty `Map` or `Set` that the codec has made. Each entry takes `width` children. */
function* fill<T extends Map<unknown, unknown> | Set<unknown>>(target: T, children: unknown[], width: 1 | 2): Steps<T> {
  yield* inRanges(children.length / width, (start, end) => {
    for (let at = start; at < end; at++) {
      const key = unmarked(children[width * at]);
      noteKey(target, children[width * at]);
      if (target instanceof Set) {
        target.add(key);
      } else {
        target.set(key, unmarked(children[2 * at + 1]));
        noteValue(target, key, children[2 * at + 1]);
      }
    }
  });
  if (target.size * width === children.length) return target;
  throw new BadValue("two of its keys are equal in JavaScript.");
}

function buildDict(children: unknown[]): Steps<object> {
  if (children.every((child, at) => at % 2 === 1 || typeof child === "string")) return buildObject(children);
  const map = toDict([[null, null]]) as Map<unknown, unknown>;
  map.clear();
  return fill(map, children, 2);
}

function toPythonObject([name, usesNew, ...fields]: unknown[]): PythonObject {
  const object = new PythonObject(name as string, { usesNew: usesNew as boolean });
  OBJECT_FIELDS.forEach((field, at) => {
    Reflect.set(object, field, unmarked(fields[at]));
    noteValue(object, field, fields[at]);
  });
  return object;
}

function* decodeContainer(
  { tag, portions }: ContainerInPortions,
  name: string,
  referents: PortionReferents,
  wires?: unknown[],
): Steps<unknown> {
  const children: unknown[] = [];
  wires?.push(tag);
  for (const portion of portions) {
    if (children.length > 0) yield;
    if (Buffer.isBuffer(portion)) {
      const wire = unpack(portion) as unknown[];
      wires?.push(...wire.slice(1));
      const list = decode(wire, referents, name, "load") as unknown[];
      for (const child of itemsAsReturned(list, list)) children.push(child);
    } else {
      wires?.push(null);
      children.push(yield* decodeContainer(portion, name, referents));
    }
  }
  if (tag === Tag.shared) return referents.shared.add(children[0], children[1]);
  if (tag === Tag.origin) return wrap(children[1], { saved: children[0] as Buffer });
  if (tag === Tag.dict) return yield* buildDict(children);
  if (tag === Tag.set) return yield* fill(toSet([]), children, 1);
  if (tag === Tag.object) return toPythonObject(children);
  return tag === Tag.tuple ? markTuple(toArray(children)) : toArray(children);
}

/** `wires` gets the outer container's tag and the wires of its children, with null for each that is in portions. */
export function* decodePortions<T>(value: Portions, name: string, tensors?: Tensors, wires?: unknown[]): Steps<T> {
  if (Buffer.isBuffer(value)) {
    const wire = unpack(value);
    if (Array.isArray(wire)) wires?.push(...(wire as unknown[]));
    return decodeWire<T>(wire, name, tensors);
  }
  // A path that an error gives starts in some portion.
  const part = `a part of ${name}`;
  try {
    const shared = new SharedValues();
    const decoded = yield* decodeContainer(value, part, { ...referentsOf(tensors), shared }, wires);
    shared.closeCycles();
    return decoded as T;
  } catch (error) {
    throw BadValue.explain(error, "load", part);
  }
}
