// GGUF and MEGA give each number in their metadata a type, which other programs check. JavaScript's numbers have none,
// so the types travel beside the values: a dtype's name, null, or for an array of arrays an array of these.
import { types } from "node:util";
import { invalidArgument } from "../arguments.js";
import type { NumberType, PackedList } from "../native/checkpoint.js";
import type { Tensor } from "../tensor/index.js";
import type { Attributes, TypedArray } from "../tensor/internal.js";
import { Float } from "../values/markers.js";
import { entriesAsReturned, Marked } from "../values/origin.js";
import type { Wire } from "../values/tags.js";
import { DataEncoder } from "./encode.js";
import { ARRAYS, unpackList } from "./packed-lists.js";

const DTYPES = new Map<unknown, string>(Object.entries(ARRAYS).map(([dtype, { name }]) => [name, dtype]));

/** An array keeps its type wherever it goes. A lone number has one only in the object that the file gave. */
const arrayTypes = new WeakMap<object, unknown>();
const numberTypes = new WeakMap<object, Map<unknown, { value: unknown; type: unknown }>>();

/** What {@link typedNumber} returns. */
export class TypedNumber {
  readonly value: number | bigint;
  readonly dtype: NumberType;

  /** @internal */
  constructor(value: number | bigint, dtype: NumberType) {
    this.value = value;
    this.dtype = dtype;
  }
}

/**
 * A number for a checkpoint's metadata, with the type that GGUF or MEGA is to store it as.
 *
 * @example
 * await save("model.gguf", weights, { metadata: { "my.offset": typedNumber(3, "int16") } });
 */
export function typedNumber(value: number | bigint, dtype: NumberType): TypedNumber {
  if (!Object.hasOwn(ARRAYS, dtype)) throw invalidArgument("dtype", `one of ${Object.keys(ARRAYS).join(", ")}`, dtype);
  if (dtype === "float32" || dtype === "float64") {
    if (typeof value !== "number") throw invalidArgument("value", "a number", value);
    return new TypedNumber(dtype === "float32" ? Math.fround(value) : value, dtype);
  }
  const bits = ARRAYS[dtype].BYTES_PER_ELEMENT * 8;
  if (typeof value === "bigint" || Number.isSafeInteger(value)) {
    const whole = BigInt(value);
    const wrapped = dtype.startsWith("u") ? BigInt.asUintN(bits, whole) : BigInt.asIntN(bits, whole);
    if (wrapped === whole) return new TypedNumber(whole, dtype);
  }
  throw invalidArgument("value", `an integer that ${dtype} can hold`, value);
}

/** Puts the packed lists in their places, and notes the types, which `typed` has in turn with their keys. */
export function completeMetadata(metadata: Record<string, unknown>, lists: PackedList[], typed: unknown[]): void {
  // Each key is an own property already, so "__proto__" is set like any other.
  for (const list of lists) metadata[list.key] = unpackList(list);
  const numbers = new Map<unknown, { value: unknown; type: unknown }>();
  for (let at = 0; at < typed.length; at += 2) {
    const value = metadata[String(typed[at])];
    if (Array.isArray(value)) arrayTypes.set(value, typed[at + 1]);
    else numbers.set(typed[at], { value, type: typed[at + 1] });
  }
  numberTypes.set(metadata, numbers);
}

function typeOf(value: unknown): unknown {
  if (value instanceof TypedNumber) return value.dtype;
  if (types.isTypedArray(value)) return DTYPES.get(value[Symbol.toStringTag]) ?? "uint8";
  if (!Array.isArray(value)) return null;
  const first: unknown = value[0];
  return (
    arrayTypes.get(value) ?? (Array.isArray(first) || types.isTypedArray(first) ? value.map(typeOf) : typeOf(first))
  );
}

class MetadataEncoder extends DataEncoder {
  protected override encodeValue(value: unknown, depth: number): Wire {
    return super.encodeValue(value instanceof TypedNumber ? value.value : value, depth);
  }

  protected override encodeTensor(source: Tensor | TypedArray): Wire {
    return types.isTypedArray(source) ? this.encodeValue([...source], 0) : super.encodeTensor(source);
  }
}

/** The core's two options for it, each a name and a value. */
export function encodeMetadata(metadata: Attributes): Wire[] {
  // This refuses cycles, so `typeOf` meets none.
  const values = new MetadataEncoder().encode(metadata, "metadata");
  const numbers = numberTypes.get(metadata);
  const chosen = entriesAsReturned(metadata).map(([key, given]) => {
    const value = given instanceof Float || given instanceof Marked ? given.value : given;
    const original = numbers?.get(key);
    return original && Object.is(original.value, value) ? original.type : typeOf(value);
  });
  return ["metadata", values, "metadata_types", new DataEncoder().encode(chosen, "metadata")];
}
