import { TensorspanError } from "../errors.js";
import { Tensor } from "../tensor/index.js";
import { assemble, checkDescription, type Composite, type Description, isAttributes } from "../tensor/internal.js";
import { markTuple } from "../values/markers.js";
import { OBJECT_FIELDS, PythonObject } from "../values/python-object.js";
import { MAX_DEPTH, Tag } from "../protocol.js";
import { OBJECT_TAGS } from "../values/tags.js";
import { BadValue } from "./path.js";

/**
 * The referents are what the values of one message can refer to. Each method gives undefined for an index that is not
 * there.
 */
export interface Referents {
  tensor(index: number): Tensor | Composite<Tensor> | undefined;
  handle(index: number, label: string, iterability: number): unknown;
  function(index: number): unknown;
}

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);

function malformed(what: string): BadValue {
  return new BadValue(`it is malformed (${what}).`, "ERR_PROTOCOL");
}

function narrow(value: bigint): number | bigint {
  return value >= -MAX_SAFE && value <= MAX_SAFE ? Number(value) : value;
}

function decodeItems(wire: unknown[], start: number, referents: Referents, depth: number): unknown[] {
  const items = wire.slice(start);
  let index = 0;
  try {
    for (; index < items.length; index++) items[index] = decodeValue(items[index], referents, depth);
  } catch (error) {
    throw BadValue.inside(error, wire, index);
  }
  return items;
}

/** An object with a callable `then` is a promise to `await`, which would call Python and might never settle. */
function isField([key, value]: [unknown, unknown]): boolean {
  return typeof key === "string" && (key !== "then" || typeof value !== "function");
}

function decodeDict(wire: unknown[], referents: Referents, depth: number): object {
  if (wire.length % 2 === 0) throw malformed("a key with no value");
  const entries: [unknown, unknown][] = [];
  for (let i = 1; i < wire.length; i += 2) {
    try {
      entries.push([decodeValue(wire[i], referents, depth), decodeValue(wire[i + 1], referents, depth)]);
    } catch (error) {
      throw BadValue.inside(error, wire, wire[i]);
    }
  }
  // Object.fromEntries defines its keys, so "__proto__" is one like any other.
  if (entries.every(isField)) return Object.fromEntries(entries);
  return distinct(new Map(entries), entries.length);
}

function distinct<T extends { size: number }>(collection: T, size: number): T {
  if (collection.size !== size) throw new BadValue("two of its keys are equal in JavaScript.");
  return collection;
}

function decodeNamedTuple(wire: unknown[], referents: Referents, depth: number): unknown[] {
  const names = wire[1];
  const items = decodeItems(wire, 2, referents, depth);
  if (!Array.isArray(names) || names.length !== items.length) throw malformed("a named tuple without its names");
  names.forEach((name: unknown, index) => {
    // An array's length cannot be anything else, and a `then` would make it a promise.
    if (typeof name !== "string" || name === "length" || name === "then" || /^\d/.test(name)) return;
    Object.defineProperty(items, name, { value: items[index], writable: true, configurable: true });
  });
  return markTuple(items);
}

function isDim(dim: unknown): dim is number {
  return Number.isSafeInteger(dim) && Number(dim) >= 0;
}

function decodeComposite(wire: unknown[], referents: Referents, depth: number): Composite<Tensor> {
  const [, layout, dtype, dims] = wire;
  const shape = Array.isArray(dims) ? dims.map((dim: unknown) => (typeof dim === "bigint" ? narrow(dim) : dim)) : null;
  if (typeof layout !== "string" || typeof dtype !== "string" || !shape?.every(isDim) || wire.length % 3 !== 2) {
    throw malformed("a sparse or raw tensor with these fields");
  }
  const attributes = decodeValue(wire[4], referents, depth);
  if (attributes !== null && !isAttributes(attributes)) throw malformed("attributes that are no dict");
  const parts: Description["parts"] = [];
  for (let i = 5; i < wire.length; i += 3) {
    const [role, type, tensor] = [wire[i], wire[i + 1], decodeValue(wire[i + 2], referents, depth)];
    if (typeof role !== "string" || typeof type !== "string" || !(tensor instanceof Tensor)) {
      throw malformed("a part with these fields");
    }
    parts.push({ role, type, tensor });
  }
  const description = { layout, dtype, shape, attributes, parts };
  try {
    checkDescription(description);
  } catch (error) {
    throw error instanceof TensorspanError ? new BadValue(error.message, error.code) : error;
  }
  return assemble(description);
}

function decodeObject(wire: unknown[], referents: Referents, depth: number): PythonObject {
  const [name, usesNew] = [decodeValue(wire[1], referents, depth), wire[2]];
  if (typeof name !== "string" || typeof usesNew !== "boolean") throw malformed("a Python object with these fields");
  const object = new PythonObject(name, { usesNew });
  OBJECT_FIELDS.forEach((field, index) => {
    const [inner, tag] = [wire[index + 3], OBJECT_TAGS[field]];
    try {
      if (inner !== null && tag !== undefined && !(Array.isArray(inner) && inner[0] === tag)) {
        throw malformed("a value of another type");
      }
      Reflect.set(object, field, decodeValue(inner, referents, depth));
    } catch (error) {
      throw BadValue.inside(error, wire, field);
    }
  });
  return object;
}

function decodeLeaf([tag, field, label, iterability]: unknown[], referents: Referents): unknown {
  if (tag === Tag.bigInt && typeof field === "string" && /^-?[\da-f]+$/.test(field)) {
    return narrow(field.startsWith("-") ? -BigInt(`0x${field.slice(1)}`) : BigInt(`0x${field}`));
  }
  if (tag === Tag.float && (field === "-0" || typeof field === "number" || typeof field === "bigint"))
    return Number(field);
  if (tag === Tag.utf16 && Buffer.isBuffer(field) && field.length % 2 === 0) return field.toString("utf16le");
  let found: unknown;
  if (typeof field === "number") {
    if (tag === Tag.tensor) found = referents.tensor(field);
    else if (tag === Tag.function) found = referents.function(field);
    else if (tag === Tag.handle && typeof label === "string" && typeof iterability === "number") {
      found = referents.handle(field, label, iterability);
    }
  }
  if (found === undefined) throw malformed(`tag ${typeof tag === "number" ? tag : "?"} with these fields`);
  return found;
}

function decodeValue(wire: unknown, referents: Referents, depth: number): unknown {
  if (typeof wire === "bigint") return narrow(wire);
  if (wire === null || (typeof wire !== "object" && wire !== undefined)) return wire;
  if (!Array.isArray(wire)) {
    if (Buffer.isBuffer(wire)) return wire;
    throw malformed("a map or an extension");
  }
  const tag: unknown = wire[0];
  if (typeof tag !== "number" || (tag > Tag.namedTuple && tag < Tag.composite)) return decodeLeaf(wire, referents);
  if (depth >= MAX_DEPTH) throw new BadValue();
  switch (tag) {
    case Tag.list:
      return decodeItems(wire, 1, referents, depth + 1);
    case Tag.tuple:
      return markTuple(decodeItems(wire, 1, referents, depth + 1));
    case Tag.dict:
      return decodeDict(wire, referents, depth + 1);
    case Tag.set:
      return distinct(new Set(decodeItems(wire, 1, referents, depth + 1)), wire.length - 1);
    case Tag.namedTuple:
      return decodeNamedTuple(wire, referents, depth + 1);
    case Tag.composite:
      return decodeComposite(wire, referents, depth + 1);
    case Tag.object:
      return decodeObject(wire, referents, depth + 1);
    default:
      return decodeLeaf(wire, referents);
  }
}

export function decode(wire: unknown, referents: Referents, name: string, action = "receive"): unknown {
  try {
    return decodeValue(wire, referents, 0);
  } catch (error) {
    throw BadValue.explain(error, action, name);
  }
}
