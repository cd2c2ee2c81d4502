import { types } from "node:util";
import { Encoder } from "../codec/encode.js";
import { BadValue } from "../codec/path.js";
import { TensorspanError } from "../errors.js";
import type { Items } from "../native/checkpoint.js";
import { Tensor } from "../tensor/index.js";
import {
  type Composite,
  type Description,
  descriptionOf,
  idOf,
  ItemTable,
  type TypedArray,
} from "../tensor/internal.js";
import { Tag } from "../protocol.js";
import { originOf } from "../values/origin.js";
import { PythonObject } from "../values/python-object.js";
import { PythonValue } from "../values/python-value.js";
import type { Wire } from "../values/tags.js";
import { describeDense, hasAttributes } from "./attributes.js";
import { namespaceOf, packedOriginOf } from "./origins.js";
import { recordOfStandard } from "./standard-values.js";
import { describeLoadedText } from "./text-arrays.js";

/** Encodes options and metadata, which hold no tensors. */
export class DataEncoder extends Encoder {
  protected override readonly refusal = "a file cannot hold";

  override encode(value: unknown, name: string): Wire {
    return super.encode(value, name, "save");
  }

  protected override encodeFunction(): Wire {
    throw new BadValue("a file cannot hold a function or a handle. Fetch a handle's value with py.value().");
  }

  protected override encodeTensor(_source: Tensor | TypedArray): Wire {
    throw new BadValue("metadata and attributes cannot hold a tensor or a typed array. Use a plain array.");
  }

  protected override encodeComposite(_value: Composite<Tensor>, _depth: number): Wire {
    throw new BadValue("metadata and attributes cannot hold a tensor.");
  }
}

/** Encodes attributes, with the class that each value had in Python. */
class OriginEncoder extends DataEncoder {
  protected override encodeObject(value: object, depth: number): Wire {
    const namespace = namespaceOf(value);
    const wire = super.encodeObject(value, namespace ? depth + 1 : depth);
    if (namespace) return [Tag.object, namespace, false, [Tag.tuple], null, wire, null, null];
    const origin = packedOriginOf(value);
    return origin ? [Tag.origin, origin, wire] : wire;
  }

  protected override encodeOther(value: object, depth: number): Wire | undefined {
    const isStandard = value instanceof PythonValue || types.isDate(value);
    return isStandard ? super.encodeObject(recordOfStandard(value), depth) : undefined;
  }
}

function withoutOrigin(wire: Wire): Wire {
  return Array.isArray(wire) && wire[0] === Tag.origin ? wire[2]! : wire;
}

/** A record with no contents is known by its value, and may be a key. */
function isShareable(value: object): boolean {
  if (value instanceof PythonObject && (value.state ?? value.items ?? value.entries) !== null) return true;
  return originOf(value)?.isShared === true;
}

/** Encodes what is saved. A tensor of any layout becomes a position in `items`. */
export class ItemEncoder extends OriginEncoder {
  readonly #table = new ItemTable(idOf);
  readonly #slots = new Map<Composite<Tensor> | Tensor, Wire>();
  readonly #own = (copy: Tensor): Tensor => this.own(copy);

  items(): Items {
    return this.#table.pack(this.tensorIds ?? []);
  }

  describe(description: Description): Wire {
    const slot = (this.tensorIds ??= []).push(0) - 1;
    const { attributes } = description;
    const wire = attributes && withoutOrigin(new OriginEncoder().encode(attributes, "attributes"));
    this.#table.describe(slot, description, Array.isArray(wire) && wire.length > 1 ? wire : null);
    return [Tag.tensor, slot];
  }

  protected override encodeObject(value: object, depth: number): Wire {
    const text = describeLoadedText(value, this.#own);
    if (text) return this.describe(text);
    if (isShareable(value)) return this.encodeShared(value, () => super.encodeObject(value, depth));
    return super.encodeObject(value, depth);
  }

  protected override encodeTensor(source: Tensor | TypedArray): Wire {
    if (source instanceof Tensor && hasAttributes(source)) return this.#describeOnce(source, describeDense);
    return this.referTo(source);
  }

  protected override encodeComposite(value: Composite<Tensor>): Wire {
    return this.#describeOnce(value, descriptionOf);
  }

  #describeOnce<T extends Composite<Tensor> | Tensor>(value: T, toDescription: (value: T) => Description): Wire {
    try {
      const wire = this.#slots.get(value) ?? this.describe(toDescription(value));
      this.#slots.set(value, wire);
      return wire;
    } catch (error) {
      throw error instanceof TensorspanError ? new BadValue(error.message, error.code) : error;
    }
  }
}
