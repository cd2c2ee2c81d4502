import { types } from "node:util";
import { TensorspanError } from "../errors.js";
import { Tensor } from "../tensor/index.js";
import { Composite, descriptionOf, idOf, snapshot, type TypedArray } from "../tensor/internal.js";
import { Float, isTuple } from "../values/markers.js";
import { entriesAsReturned, itemsAsReturned, Marked, originOf, valueAsReturned } from "../values/origin.js";
import { OBJECT_FIELDS, PythonObject } from "../values/python-object.js";
import { CONTAINER_VALUES, MAX_FRAME_BYTES, MAX_VALUES, Tag } from "../protocol.js";
import { newArray, OBJECT_TAGS, type Wire } from "../values/tags.js";
import { lengthen } from "./long-lists.js";
import { BadValue, deeper } from "./path.js";

const INT64_LIMIT = 2n ** 63n;

function encodeNumber(value: number): Wire {
  // msgpackr would pack -0 as an integer, and an integer past 32 bits as a float.
  if ((value | 0) === value) return value === 0 && 1 / value < 0 ? [Tag.float, "-0"] : value;
  return Number.isSafeInteger(value) ? BigInt(value) : value;
}

function encodeFloat(value: number): Wire {
  return [Tag.float, Object.is(value, -0) ? "-0" : value];
}

function isPlainData(value: object): boolean {
  // Each realm has an Object.prototype of its own.
  const prototype: unknown = Object.getPrototypeOf(value);
  const isPlain = prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
  return isPlain && !(Symbol.iterator in value || Symbol.asyncIterator in value);
}

function refuse(value: object, refusal: string): BadValue {
  if (types.isPromise(value)) return new BadValue("it is a promise. Is an await missing?");
  if (types.isAnyArrayBuffer(value) || types.isDataView(value)) {
    return new BadValue("raw memory has no element type. Wrap it in a Buffer or a typed array.");
  }
  const name = typeof value.constructor === "function" ? value.constructor.name : "";
  if (name === "Kwargs") return new BadValue("kwargs(...) must be the last argument.");
  return new BadValue(`${refusal} ${name ? `the class ${name}` : "this object"}. Pass plain data.`);
}

/** A field of a Python object is a list or a tuple by its position, whichever kind of array it was given as. */
function asField(wire: Wire, tag: number | undefined): Wire {
  if (wire === null || tag === undefined) return wire;
  if (Array.isArray(wire) && wire[0] === Tag.origin) return asField(wire[2]!, tag);
  const tags: Wire[] = tag === Tag.dict ? [Tag.dict] : [Tag.list, Tag.tuple];
  const general = Array.isArray(wire) ? lengthen(wire) : [];
  if (tags.includes(general[0]!)) return general.with(0, tag);
  throw new BadValue(`it must be null or ${tag === Tag.dict ? "a plain object or a Map" : "an array"}.`);
}

function tooLarge(limit: string): BadValue {
  return new BadValue(`a message holds at most ${limit}. Pass bulk data as a tensor.`, "ERR_TOO_LARGE");
}

/** Encodes the data that both messages and files can hold, and gathers the tensors that it refers to. */
export abstract class Encoder {
  /** These are the ids of the message's tensors, in the order that the values count them. */
  tensorIds: number[] | undefined;
  /** Keeps each source alive, so that the collector cannot take its id before the frame is packed. */
  #indexes: Map<Tensor | TypedArray, number> | undefined;
  #snapshots: Tensor[] | undefined;
  /** The number of each shared value that has been met in the whole that is being encoded. */
  #identities: Map<object, number> | undefined;
  #itemsLeft = MAX_VALUES;
  #bytesLeft = MAX_FRAME_BYTES;
  /** How the reason starts, for a kind of value that has no encoding. */
  protected readonly refusal: string = "Python has no counterpart to";

  /** Handles and callbacks belong to a connection, which this class knows nothing of. */
  protected abstract encodeFunction(value: object): Wire;

  encode(value: unknown, name: string, action = "send"): Wire {
    try {
      return this.encodeWhole(value);
    } catch (error) {
      throw BadValue.explain(error, action, name);
    }
  }

  /** Gives the elements of `values` with no tag. */
  encodeEach(values: readonly unknown[], name: string): Wire[] {
    const out: Wire[] = [];
    try {
      this.#spendItems(values.length);
      for (const value of itemsAsReturned(values, values)) out.push(this.encodeWhole(value));
    } catch (error) {
      throw BadValue.explain(BadValue.inside(error, values, out.length), "send", name);
    }
    return out;
  }

  /** Gives the size of the tensors and typed arrays met so far, each counted once. */
  get tensorBytes(): number {
    let total = 0;
    for (const source of this.#indexes?.keys() ?? []) total += source.byteLength;
    return total;
  }

  /** Has `finish` dispose `copy`, and returns it. */
  own(copy: Tensor): Tensor {
    (this.#snapshots ??= []).push(copy);
    return copy;
  }

  /** Once the frame has been packed, or given up on. */
  finish(): void {
    if (this.#snapshots) for (const copy of this.#snapshots) copy.dispose();
  }

  /** Encodes a value that is inside no other. */
  protected encodeWhole(value: unknown): Wire {
    this.#identities = undefined;
    return this.encodeValue(value, 0);
  }

  /** Has `encode` write the first mention of `value`, to which any later one refers. */
  protected encodeShared(value: object, encode: () => Wire): Wire {
    const identities = (this.#identities ??= new Map<object, number>());
    const known = identities.get(value);
    if (known !== undefined) return [Tag.shared, known];
    return [Tag.shared, identities.set(value, identities.size + 1).size, encode()];
  }

  /** Gives the encoding of an object that is no data, or undefined to refuse it. */
  protected encodeOther(_value: object, _depth: number): Wire | undefined {
    return undefined;
  }

  /** Gives a shorter wire for the same list, where the reader knows one. */
  protected shorten(list: Wire[]): Wire {
    return list;
  }

  protected encodeBinary(value: Buffer): Wire {
    return value;
  }

  /** Gives what stands for a property that is undefined. */
  protected encodeUndefinedProperty(): Wire {
    return null;
  }

  protected encodeComposite(value: Composite<Tensor>, depth: number): Wire {
    const { layout, dtype, shape, attributes, parts } = descriptionOf(value);
    const out: Wire[] = [Tag.composite, layout, dtype, shape.map(encodeNumber), this.encodeValue(attributes, depth)];
    for (const { role, type, tensor } of parts) out.push(role, type, this.encodeTensor(tensor));
    return out;
  }

  protected encodeValue(value: unknown, depth: number): Wire {
    // A switch over `typeof` would make its text for each value.
    if (typeof value === "number") return encodeNumber(value);
    if (typeof value === "string") return this.#text(value);
    if (typeof value === "object") return value === null ? null : this.encodeObject(value, depth);
    if (typeof value === "boolean") return value;
    if (value === undefined) return null;
    if (typeof value === "function") return this.encodeFunction(value);
    if (typeof value !== "bigint") return this.encodeSymbol(value);
    return value >= -INT64_LIMIT && value < INT64_LIMIT ? value : [Tag.bigInt, value.toString(16)];
  }

  protected encodeSymbol(_value: unknown): Wire {
    throw new BadValue(`${this.refusal} a symbol.`);
  }

  protected encodeObject(value: object, depth: number): Wire {
    if (Array.isArray(value)) {
      if (isTuple(value)) return this.#items(Tag.tuple, value, value, deeper(depth));
      return this.shorten(this.#items(Tag.list, value, value, deeper(depth)));
    }
    if (value instanceof Tensor) return this.encodeTensor(value);
    if (isPlainData(value)) return this.#object(value, deeper(depth));
    if (Buffer.isBuffer(value)) {
      this.#spendBytes(value.length);
      return this.encodeBinary(value);
    }
    if (value instanceof Float) return encodeFloat(value.value);
    if (value instanceof Marked) {
      return value.isFloat ? encodeFloat(Number(value.value)) : this.encodeValue(value.value, depth);
    }
    if (ArrayBuffer.isView(value) && types.isTypedArray(value)) return this.encodeTensor(value);
    const inside = deeper(depth);
    if (types.isMap(value)) return this.#dict(value, inside);
    if (types.isSet(value)) return this.#items(Tag.set, value, [...value], inside);
    if (value instanceof Composite) return this.encodeComposite(value, inside);
    if (value instanceof PythonObject) return this.#pythonObject(value, inside);
    const other = this.encodeOther(value, inside);
    if (other === undefined) throw refuse(value, this.refusal);
    return other;
  }

  #pythonObject(value: PythonObject, depth: number): Wire {
    this.#spendItems(OBJECT_FIELDS.length);
    const out: Wire[] = [Tag.object, this.encodeValue(value.name, depth), Boolean(value.usesNew as unknown)];
    const fields = new Map(entriesAsReturned(value));
    for (const key of fields.keys()) {
      if (key === "name" || key === "usesNew" || OBJECT_FIELDS.some((field) => field === key)) continue;
      const advice = `An attribute of the ${value.name} belongs in its field state.`;
      throw BadValue.inside(new BadValue(`a PythonObject has no such field. ${advice}`), value, key as string);
    }
    for (const field of OBJECT_FIELDS) {
      try {
        out.push(asField(this.encodeValue(fields.get(field), depth), OBJECT_TAGS[field]));
      } catch (error) {
        throw BadValue.inside(error, value, field);
      }
    }
    return out;
  }

  #spendItems(count: number): void {
    if ((this.#itemsLeft -= CONTAINER_VALUES + count) < 0) throw tooLarge(`${MAX_VALUES} values`);
  }

  #spendBytes(count: number): void {
    if ((this.#bytesLeft -= count) < 0) throw tooLarge(`${MAX_FRAME_BYTES} bytes`);
  }

  #items(tag: number, container: object, given: readonly unknown[], depth: number): Wire[] {
    this.#spendItems(given.length);
    const items = itemsAsReturned(container, given);
    const count = items.length;
    const out = newArray<Wire>(count + 1);
    out[0] = tag;
    let index = 0;
    try {
      for (; index < count; index++) {
        const item = items[index];
        out[index + 1] = typeof item === "number" ? encodeNumber(item) : this.encodeValue(item, depth);
      }
    } catch (error) {
      throw BadValue.inside(error, container, index);
    }
    return out;
  }

  /** Encodes a plain object. Most have no marks, and listing their entries would take longer than encoding them. */
  #object(object: object, depth: number): Wire {
    const origin = originOf(object);
    if (origin?.order || origin?.keys) return this.#dict(object, depth);
    const keys = Object.keys(object);
    this.#spendItems(2 * keys.length);
    const out = newArray<Wire>(2 * keys.length + 1);
    out[0] = Tag.dict;
    let at = 0;
    try {
      for (; at < keys.length; at++) {
        const key = keys[at]!;
        const item = (object as Record<string, unknown>)[key];
        out[2 * at + 1] = this.#text(key);
        out[2 * at + 2] = this.#property(origin?.values ? valueAsReturned(origin.values, key, item) : item, depth);
      }
    } catch (error) {
      throw BadValue.inside(error, object, keys[at]);
    }
    return out;
  }

  #property(item: unknown, depth: number): Wire {
    return item === undefined ? this.encodeUndefinedProperty() : this.encodeValue(item, depth);
  }

  #text(value: string): Wire {
    this.#spendBytes(value.length);
    return value.isWellFormed() ? value : [Tag.utf16, Buffer.from(value, "utf16le")];
  }

  #dict(container: object, depth: number): Wire {
    const entries = entriesAsReturned(container);
    this.#spendItems(2 * entries.length);
    const out: Wire[] = [Tag.dict];
    for (const [key, item] of entries) {
      try {
        out.push(this.encodeValue(key, depth), this.#property(item, depth));
      } catch (error) {
        throw BadValue.inside(error, container, key instanceof Marked ? key.value : key);
      }
    }
    return out;
  }

  protected encodeTensor(source: Tensor | TypedArray): Wire {
    return this.referTo(source);
  }

  /** Enters it in `tensorIds`, once. */
  protected referTo(source: Tensor | TypedArray): Wire {
    let index = this.#indexes?.get(source);
    if (index === undefined) {
      try {
        const id = idOf(this.capture(source));
        index = (this.tensorIds ??= []).push(id) - 1;
      } catch (error) {
        throw error instanceof TensorspanError ? new BadValue(error.message, error.code) : error;
      }
      (this.#indexes ??= new Map()).set(source, index);
    }
    return [Tag.tensor, index];
  }

  /** Gives the tensor that travels for `source`. */
  protected capture(source: Tensor | TypedArray): Tensor {
    return source instanceof Tensor ? source : this.own(snapshot(source));
  }
}
