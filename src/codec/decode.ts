import { MAX_DEPTH, Tag } from "../protocol.js";
import { Tensor } from "../tensor/index.js";
import { Composite, descriptionOf } from "../tensor/internal.js";
import { markTuple } from "../values/markers.js";
import {
  childrenOf,
  type Instance,
  type Kept,
  Marked,
  noteOrigin,
  type PythonClass,
  type Wrapper,
} from "../values/origin.js";
import { OBJECT_FIELDS, PythonObject } from "../values/python-object.js";
import { OBJECT_TAGS } from "../values/tags.js";
import { noteValue, toArray, toDict, toFloatArray, toNamedTuple, toSet, unmarked } from "./containers.js";
import { decodeComposite } from "./decode-composite.js";
import { decodeLeaf, narrow } from "./decode-leaves.js";
import { BadValue, malformed } from "./path.js";
import type { Referents } from "./referents.js";

function isText(value: unknown): value is string {
  return typeof value === "string";
}

/** A scalar has no place for an origin, so it is marked until its container notes the mark. */
function wrap(value: unknown, wrapper: Wrapper): unknown {
  if (value instanceof Marked) return new Marked(value.value, value.isFloat, [...value.wrappers, wrapper]);
  if (typeof value === "function") return value;
  if (typeof value !== "object" || value === null) return new Marked(value, false, [wrapper]);
  const wrappers = (noteOrigin(value).wrappers ??= []);
  // A tensor that appears twice is one object.
  if (!("original" in wrapper && wrappers.some((each) => "original" in each))) wrappers.push(wrapper);
  return value;
}

/** Decodes one value. Its methods give a `Marked` for a scalar that was more than JavaScript's. */
class Decoder {
  readonly #referents: Referents;
  #classes: PythonClass[] | undefined;
  /** How many records enclose the value that is being decoded. */
  #openRecords = 0;

  constructor(referents: Referents) {
    this.#referents = referents;
  }

  whole(wire: unknown): unknown {
    if (!Array.isArray(wire) || wire[0] !== Tag.classes) return this.#value(wire, 0);
    const [, rows, value] = wire;
    if (!Array.isArray(rows)) throw malformed("a table of classes that is no array");
    this.#classes = rows.map((row: unknown) => this.#classOf(row));
    return this.#value(value, 0);
  }

  #classOf(row: unknown): PythonClass {
    const [name, fields, index]: unknown[] = Array.isArray(row) ? row : [];
    if (typeof name !== "string" || !(fields === null || (Array.isArray(fields) && fields.every(isText)))) {
      throw malformed("a class with these fields");
    }
    return { name, fields, kept: index === null ? undefined : this.#kept(index) };
  }

  #kept(index: unknown): Kept {
    const kept = typeof index === "number" ? this.#referents.kept(index) : undefined;
    if (!kept) throw malformed("an index outside the message's references");
    return kept;
  }

  #value(wire: unknown, depth: number): unknown {
    if (typeof wire === "bigint") return narrow(wire);
    if (wire === null || (typeof wire !== "object" && wire !== undefined)) return wire;
    if (!Array.isArray(wire)) {
      if (Buffer.isBuffer(wire)) return wire;
      throw malformed("a map or an extension");
    }
    switch (wire[0]) {
      case Tag.list:
        return this.#noteChildren(toArray(this.#items(wire, 1, deeper(depth))));
      case Tag.floats:
        deeper(depth);
        return this.#noteChildren(toFloatArray(wire.slice(1)));
      case Tag.tuple:
        return this.#noteChildren(markTuple(toArray(this.#items(wire, 1, deeper(depth)))));
      case Tag.dict:
        return this.#noteChildren(this.#dict(wire, deeper(depth)));
      case Tag.set:
        return this.#noteChildren(toSet(this.#items(wire, 1, deeper(depth))));
      case Tag.record:
        return this.#record(wire, deeper(depth));
      case Tag.instance:
        return this.#instance(wire, deeper(depth));
      case Tag.kept:
        return this.#withOriginal(wire, deeper(depth));
      case Tag.composite:
        deeper(depth);
        return decodeComposite(wire, (child) => this.#value(child, depth + 1));
      case Tag.object:
        return this.#object(wire, deeper(depth));
      default:
        return decodeLeaf(wire, this.#referents);
    }
  }

  #noteChildren<T extends object>(container: T): T {
    if (this.#openRecords > 0) noteOrigin(container).children = childrenOf(container);
    return container;
  }

  #items(wire: unknown[], start: number, depth: number): unknown[] {
    const items = wire.slice(start);
    let index = 0;
    try {
      for (; index < items.length; index++) items[index] = this.#value(items[index], depth);
    } catch (error) {
      throw BadValue.inside(error, wire, index);
    }
    return items;
  }

  #dict(wire: unknown[], depth: number): object {
    if (wire.length % 2 === 0) throw malformed("a key with no value");
    const entries: [unknown, unknown][] = [];
    for (let i = 1; i < wire.length; i += 2) {
      try {
        entries.push([this.#value(wire[i], depth), this.#value(wire[i + 1], depth)]);
      } catch (error) {
        throw BadValue.inside(error, wire, wire[i]);
      }
    }
    return toDict(entries);
  }

  /** Reads the class and the attributes, with which both an instance and a record start. */
  #head([, index, attributes]: unknown[]): Instance {
    const type = typeof index === "number" ? this.#classes?.[index] : undefined;
    if (!type) throw malformed("an index outside the table of classes");
    if (attributes === null || Buffer.isBuffer(attributes)) return { type, attributes };
    return { type, attributes: this.#kept(attributes) };
  }

  #instance(wire: unknown[], depth: number): unknown {
    const instance = this.#head(wire);
    const value = this.#value(wire[3], depth);
    const { fields } = instance.type;
    return wrap(fields && Array.isArray(value) ? toNamedTuple(fields, value) : value, instance);
  }

  #withOriginal(wire: unknown[], depth: number): unknown {
    const [value, original] = [this.#value(wire[2], depth), this.#kept(wire[1])];
    // A scope disposes the parts of a sparse tensor, and knows nothing of the whole.
    const tensors = value instanceof Composite ? descriptionOf(value).parts.map((part) => part.tensor) : [value];
    for (const tensor of tensors) if (tensor instanceof Tensor) noteOrigin(tensor).graph = original;
    return wrap(value, { original });
  }

  #record(wire: unknown[], depth: number): object {
    const instance = this.#head(wire);
    const { fields } = instance.type;
    if (fields?.length !== wire.length - 3) throw malformed("a record without its fields");
    this.#openRecords++;
    const entries = fields.map((name, at): [unknown, unknown] => {
      try {
        return [name, this.#value(wire[at + 3], depth)];
      } catch (error) {
        throw BadValue.inside(error, wire, name);
      }
    });
    const record = this.#noteChildren(toDict(entries));
    this.#openRecords--;
    noteOrigin(record).record = instance;
    return record;
  }

  #object(wire: unknown[], depth: number): PythonObject {
    const [name, usesNew] = [this.#value(wire[1], depth), wire[2]];
    if (typeof name !== "string" || typeof usesNew !== "boolean") throw malformed("a Python object with these fields");
    const object = new PythonObject(name, { usesNew });
    OBJECT_FIELDS.forEach((field, index) => {
      const [inner, tag] = [wire[index + 3], OBJECT_TAGS[field]];
      try {
        const given: unknown = Array.isArray(inner) ? inner[0] : undefined;
        if (inner !== null && tag !== undefined && (given === Tag.floats ? Tag.list : given) !== tag) {
          throw malformed("a value of another type");
        }
        const value = this.#value(inner, depth);
        Reflect.set(object, field, unmarked(value));
        noteValue(object, field, value);
      } catch (error) {
        throw BadValue.inside(error, wire, field);
      }
    });
    return object;
  }
}

function deeper(depth: number): number {
  if (depth >= MAX_DEPTH) throw new BadValue();
  return depth + 1;
}

export function decode(wire: unknown, referents: Referents, name: string, action = "receive"): unknown {
  if (wire === null || typeof wire === "number" || typeof wire === "string" || typeof wire === "boolean") return wire;
  try {
    return unmarked(new Decoder(referents).whole(wire));
  } catch (error) {
    throw BadValue.explain(error, action, name);
  }
}
