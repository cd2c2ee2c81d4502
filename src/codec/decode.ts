import { Tag } from "../protocol.js";
import { Tensor } from "../tensor/index.js";
import { Composite, descriptionOf } from "../tensor/internal.js";
import { markTuple } from "../values/markers.js";
import { childrenOf, type Instance, type Kept, noteOrigin, type PythonClass, wrap } from "../values/origin.js";
import { OBJECT_FIELDS, PythonObject } from "../values/python-object.js";
import { newArray, OBJECT_TAGS } from "../values/tags.js";
import {
  addField,
  isOrdinaryKey,
  noteValue,
  toArray,
  toDict,
  toFloatArray,
  toNamedTuple,
  toSet,
  unmarked,
} from "./containers.js";
import { decodeComposite } from "./decode-composite.js";
import { decodeLeaf, narrow } from "./decode-leaves.js";
import { keysOfRows, splitTexts } from "./long-lists.js";
import { BadValue, deeper, malformed } from "./path.js";
import type { Referents } from "./referents.js";
import { SharedValues } from "./shared-values.js";

const OTHER_LISTS: unknown[] = [Tag.floats, Tag.rows, Tag.texts];

function isText(value: unknown): value is string {
  return typeof value === "string";
}

interface ClassRow {
  /** All the class's instances that have no other attributes share this. */
  readonly stateless: Instance;
  readonly hasOrdinaryFields: boolean;
}

/** Decodes one value. Its methods give a `Marked` for a scalar that was more than JavaScript's. */
class Decoder {
  /** The shared values, unless the referents have them. */
  ownShared: SharedValues | undefined;
  readonly #referents: Referents;
  #classes: ClassRow[] | undefined;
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

  #classOf(row: unknown): ClassRow {
    const [name, fields, index]: unknown[] = Array.isArray(row) ? row : [];
    if (typeof name !== "string" || !(fields === null || (Array.isArray(fields) && fields.every(isText)))) {
      throw malformed("a class with these fields");
    }
    const type: PythonClass = { name, fields, kept: index === null ? undefined : this.#kept(index) };
    return { stateless: { type, attributes: null }, hasOrdinaryFields: fields?.every(isOrdinaryKey) ?? false };
  }

  #kept(index: unknown): Kept {
    const kept = typeof index === "number" ? this.#referents.kept(index) : undefined;
    if (!kept) throw malformed("an index outside the message's references");
    return kept;
  }

  #value(wire: unknown, depth: number): unknown {
    if (typeof wire === "number" || typeof wire === "string" || typeof wire === "boolean" || wire === null) return wire;
    return typeof wire === "bigint" ? narrow(wire) : this.#tagged(wire, depth);
  }

  #tagged(wire: unknown, depth: number): unknown {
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
      case Tag.rows:
        return this.#noteChildren(this.#rows(wire, deeper(deeper(depth))));
      case Tag.texts:
        deeper(depth);
        return this.#noteChildren(splitTexts(wire));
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
      case Tag.origin:
        return this.#withSaved(wire, depth);
      case Tag.shared:
        return this.#shared(wire, depth);
      default:
        return decodeLeaf(wire, this.#referents);
    }
  }

  #withSaved([, saved, inner]: unknown[], depth: number): unknown {
    const [tag, index]: unknown[] = Array.isArray(inner) ? inner : [];
    if (!Buffer.isBuffer(saved) || tag === Tag.origin || tag === Tag.shared)
      throw malformed("an origin with these fields");
    const tensor =
      tag === Tag.tensor && typeof index === "number" ? this.#referents.savedTensor?.(index, saved) : undefined;
    return wrap(tensor ?? this.#value(inner, depth), { saved });
  }

  #shared([, identity, inner]: unknown[], depth: number): unknown {
    const shared = this.#referents.shared ?? (this.ownShared ??= new SharedValues());
    if (Array.isArray(inner) && inner[0] === Tag.shared) throw malformed("a value that is shared twice");
    return inner === undefined ? shared.mention(identity) : shared.add(identity, this.#value(inner, depth));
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
    let isOrdinary = true;
    for (let i = 1; isOrdinary && i < wire.length; i += 2) isOrdinary = isOrdinaryKey(wire[i]);
    const object = {};
    const entries: [unknown, unknown][] = [];
    for (let i = 1; i < wire.length; i += 2) {
      try {
        if (isOrdinary) addField(object, wire[i] as string, this.#value(wire[i + 1], depth));
        else entries.push([this.#value(wire[i], depth), this.#value(wire[i + 1], depth)]);
      } catch (error) {
        throw BadValue.inside(error, wire, wire[i]);
      }
    }
    return isOrdinary ? object : toDict(entries);
  }

  /** Makes the dict whose values start at `start`. `isOrdinary` says that of every key. */
  #fields(keys: readonly string[], isOrdinary: boolean, wire: unknown[], start: number, depth: number): object {
    let at = 0;
    try {
      if (!isOrdinary) return toDict(keys.map((key, column) => [key, this.#value(wire[start + (at = column)], depth)]));
      const object = {};
      for (; at < keys.length; at++) addField(object, keys[at]!, this.#value(wire[start + at], depth));
      return object;
    } catch (error) {
      // The dict has no wire of its own, and a container that a path has twice would be taken for a cycle.
      throw BadValue.inside(error, {}, keys[at]);
    }
  }

  #rows(wire: unknown[], depth: number): object[] {
    const keys = keysOfRows(wire);
    const isOrdinary = keys.every(isOrdinaryKey);
    const rows = newArray<object>((wire.length - 2) / keys.length);
    let index = 0;
    try {
      for (; index < rows.length; index++) {
        rows[index] = this.#noteChildren(this.#fields(keys, isOrdinary, wire, 2 + index * keys.length, depth));
      }
    } catch (error) {
      throw BadValue.inside(error, wire, index);
    }
    return rows;
  }

  /** Reads the class and the attributes, with which both an instance and a record start. */
  #head(wire: unknown[]): Instance {
    const stateless = typeof wire[1] === "number" ? this.#classes?.[wire[1]]?.stateless : undefined;
    if (!stateless) throw malformed("an index outside the table of classes");
    const attributes = wire[2];
    if (attributes === null) return stateless;
    return { type: stateless.type, attributes: Buffer.isBuffer(attributes) ? attributes : this.#kept(attributes) };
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
    const isOrdinary = this.#classes![wire[1] as number]!.hasOrdinaryFields;
    const record = this.#noteChildren(this.#fields(fields, isOrdinary, wire, 3, depth));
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
        if (inner !== null && tag !== undefined && (OTHER_LISTS.includes(given) ? Tag.list : given) !== tag) {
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

export function decode(wire: unknown, referents: Referents, name: string, action = "receive"): unknown {
  if (wire === null || typeof wire === "number" || typeof wire === "string" || typeof wire === "boolean") return wire;
  try {
    const decoder = new Decoder(referents);
    const value = decoder.whole(wire);
    decoder.ownShared?.closeCycles();
    return unmarked(value);
  } catch (error) {
    throw BadValue.explain(error, action, name);
  }
}
