import { types } from "node:util";
import { LARGE_BINARY_BYTES, Tag } from "../protocol.js";
import { ellipsis, Slice } from "../values/markers.js";
import {
  hasChanged,
  type Instance,
  type Keeper,
  type Kept,
  Marked,
  type Origin,
  originOf,
  type PythonClass,
  type Wrapper,
} from "../values/origin.js";
import { PythonValue } from "../values/python-value.js";
import type { Wire } from "../values/tags.js";
import { Encoder } from "./encode.js";
import { shorten } from "./long-lists.js";
import { BadValue } from "./path.js";
import { isTable, writeTable } from "./table.js";

const NO_WRAPPERS: readonly Wrapper[] = [];

/** Adds to the plain data what only a worker can take: Python's own values, and what each returned value was. */
export abstract class MessageEncoder extends Encoder {
  /** The table of classes of the value that is being encoded, with each one's position. */
  #classes: Map<PythonClass, number> | undefined;
  /** How many instances of Python's classes enclose the value that is being encoded. */
  #openInstances = 0;

  /** Whether the message goes to that worker, or to its pool. */
  protected abstract isFor(keeper: Keeper): boolean;

  /** Returns an index among the message's references, or undefined where the receiver does not have `kept`. */
  protected abstract referToKept(kept: Kept): number | undefined;

  /** Returns the class's position in the table of the value that is being encoded. */
  protected indexOfClass(type: PythonClass): number {
    const classes = (this.#classes ??= new Map<PythonClass, number>());
    return classes.get(type) ?? classes.set(type, classes.size).size - 1;
  }

  protected override encodeWhole(value: unknown): Wire {
    const wire = super.encodeWhole(value);
    if (!this.#classes) return wire;
    const rows = [...this.#classes.keys()].map(({ name, fields, kept }): Wire => {
      return [name, fields && [...fields], (kept && this.referToKept(kept)) ?? null];
    });
    this.#classes = undefined;
    return [Tag.classes, rows, wire];
  }

  protected override encodeSymbol(value: unknown): Wire {
    return value === ellipsis ? [Tag.ellipsis] : super.encodeSymbol(value);
  }

  protected override shorten(list: Wire[]): Wire {
    return shorten(list);
  }

  /** A large binary is copied once into shared memory, where a frame's body would be copied at each step. */
  protected override encodeBinary(value: Buffer): Wire {
    return value.length < LARGE_BINARY_BYTES ? value : [Tag.bytes, (this.referTo(value) as Wire[])[1]!];
  }

  protected override encodeUndefinedProperty(): Wire {
    return [Tag.undefined];
  }

  protected override encodeOther(value: object, depth: number): Wire | undefined {
    if (value instanceof PythonValue) return [Tag.text, String(value.type), this.encodeValue(value.text, depth)];
    if (value instanceof Slice) {
      return [Tag.slice, ...[value.start, value.stop, value.step].map((bound) => this.encodeValue(bound, depth))];
    }
    if (isTable(value)) {
      const { stream, origin } = writeTable(value);
      const [, index] = this.referTo(stream) as Wire[];
      return [Tag.table, index!, this.encodeValue(origin, depth)];
    }
    if (!types.isDate(value)) return undefined;
    if (Number.isNaN(value.getTime())) throw new BadValue("it is an invalid Date.");
    return [Tag.date, BigInt(value.getTime())];
  }

  protected override encodeObject(value: object, depth: number): Wire {
    const origin = originOf(value);
    if (origin?.isShared) return this.encodeShared(value, () => this.#withOrigin(value, origin, depth));
    if (origin) return this.#withOrigin(value, origin, depth);
    const wire = super.encodeObject(value, depth);
    return value instanceof Marked ? this.#wrap(wire, value.wrappers) : wire;
  }

  #withOrigin(value: object, origin: Origin, depth: number): Wire {
    const { wrappers = NO_WRAPPERS, record, date, library, cutFrom } = origin;
    if (date && types.isDate(value)) {
      return value.getTime() === Number(date[1]) ? this.#wrap(date, wrappers) : super.encodeObject(value, depth);
    }
    const isInstance = record !== undefined || wrappers.some((wrapper) => "type" in wrapper);
    if (isInstance) this.#openInstances++;
    let wire = super.encodeObject(value, depth + wrappers.length);
    // The encoding of a plain object, of a `Map` and of a tensor is an array.
    if (record) wire = this.#record(value, origin, record, wire as Wire[]);
    else if (library) wire = [...(wire as Wire[]), library, this.#openInstances > 0];
    if (cutFrom && this.isFor(cutFrom)) wire = [Tag.kept, null, wire];
    if (isInstance) this.#openInstances--;
    return this.#wrap(wire, wrappers);
  }

  #wrap(inner: Wire, wrappers: readonly Wrapper[]): Wire {
    let wire = inner;
    for (const wrapper of wrappers) {
      if ("type" in wrapper) wire = [Tag.instance, this.indexOfClass(wrapper.type), this.#attributesOf(wrapper), wire];
      else if ("saved" in wrapper) wire = [Tag.origin, wrapper.saved, wire];
      else {
        const index = this.referToKept(wrapper.original);
        if (index !== undefined) wire = [Tag.kept, index, wire];
      }
    }
    return wire;
  }

  #attributesOf({ attributes }: Instance): Wire {
    return attributes === null || Buffer.isBuffer(attributes) ? attributes : (this.referToKept(attributes) ?? null);
  }

  /** Python puts an unchanged record together as it was, and validates the fields of another that have changed. */
  #record(value: object, { children = [] }: Origin, record: Instance, dict: Wire[]): Wire {
    if (!hasChanged(value)) {
      const wire: Wire[] = [Tag.record, this.indexOfClass(record.type), this.#attributesOf(record)];
      for (let at = 2; at < dict.length; at += 2) wire.push(dict[at]!);
      return wire;
    }
    const now = types.isMap(value) ? value : new Map<unknown, unknown>(Object.entries(value));
    const unchanged: Wire[] = [];
    for (let at = 0; at < children.length; at += 2) {
      const [name, child] = [children[at], children[at + 1]];
      if (Object.is(now.get(name), child) && !hasChanged(child)) unchanged.push(String(name));
    }
    return [Tag.instance, this.indexOfClass(record.type), this.#attributesOf(record), dict, unchanged];
  }
}
