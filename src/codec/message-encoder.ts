import { types } from "node:util";
import { Tag } from "../protocol.js";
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

  protected override encodeWhole(value: unknown): Wire {
    const wire = this.encodeValue(value, 0);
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
    if (value instanceof Marked) return this.#wrap(super.encodeObject(value, depth), value.wrappers);
    const origin = originOf(value);
    if (!origin) return super.encodeObject(value, depth);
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
      if ("type" in wrapper) wire = [Tag.instance, ...this.#head(wrapper), wire];
      else {
        const index = this.referToKept(wrapper.original);
        if (index !== undefined) wire = [Tag.kept, index, wire];
      }
    }
    return wire;
  }

  #head({ type, attributes }: Instance): [classIndex: number, attributes: Wire] {
    const classes = (this.#classes ??= new Map());
    if (!classes.has(type)) classes.set(type, classes.size);
    const isPacked = attributes === null || Buffer.isBuffer(attributes);
    return [classes.get(type)!, isPacked ? attributes : (this.referToKept(attributes) ?? null)];
  }

  /** Python puts an unchanged record together as it was, and validates the fields of another that have changed. */
  #record(value: object, { children = [] }: Origin, record: Instance, dict: Wire[]): Wire {
    if (!hasChanged(value))
      return [Tag.record, ...this.#head(record), ...dict.filter((_, at) => at > 0 && at % 2 === 0)];
    const now = types.isMap(value) ? value : new Map<unknown, unknown>(Object.entries(value));
    const unchanged: Wire[] = [];
    for (let at = 0; at < children.length; at += 2) {
      const [name, child] = [children[at], children[at + 1]];
      if (Object.is(now.get(name), child) && !hasChanged(child)) unchanged.push(String(name));
    }
    return [Tag.instance, ...this.#head(record), dict, unchanged];
  }
}
