// Long lists in metadata, such as a vocabulary, come from the core as plain bytes.
import { types } from "node:util";
import type { PackedList } from "../native/checkpoint.js";

export const ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
} as const;

function unpackTexts({ text, ends, binary }: Extract<PackedList, { text: string }>): unknown[] {
  const offsets = new Int32Array(ends.buffer, ends.byteOffset, ends.length / 4);
  // oxlint-disable-next-line unicorn/no-new-array -- several times faster than growing it
  const list = new Array<unknown>(offsets.length);
  for (let at = 0, start = 0; at < offsets.length; at++) list[at] = text.slice(start, (start = offsets[at]!));
  for (const { position, bytes } of binary) list[position] = bytes;
  return list;
}

// V8 learns from a loop what its array will hold, so one loop for both would store integers as floats.
function unpackIntegers(source: ArrayLike<number>): number[] {
  // oxlint-disable-next-line unicorn/no-new-array -- as above
  const list = new Array<number>(source.length);
  for (let at = 0; at < source.length; at++) list[at] = source[at]!;
  return list;
}

function unpackFloats(source: ArrayLike<number>): number[] {
  // oxlint-disable-next-line unicorn/no-new-array -- as above
  const list = new Array<number>(source.length);
  for (let at = 0; at < source.length; at++) list[at] = source[at]!;
  return list;
}

export function unpackList(list: PackedList): unknown[] {
  if ("text" in list) return unpackTexts(list);
  const { dtype, numbers } = list;
  if (dtype === "bool") return Array.from(numbers, Boolean);
  const kind = ARRAYS[dtype];
  // The addon makes no shared buffers.
  const source = new kind(numbers.buffer as ArrayBuffer, numbers.byteOffset, numbers.length / kind.BYTES_PER_ELEMENT);
  if (types.isBigInt64Array(source) || types.isBigUint64Array(source)) {
    return Array.from(source, (each: bigint) => (Number.isSafeInteger(Number(each)) ? Number(each) : each));
  }
  return dtype.startsWith("float") ? unpackFloats(source) : unpackIntegers(source);
}
