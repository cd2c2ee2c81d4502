import { types } from "node:util";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { DeviceIndex } from "../native/devices.js";
import type { TensorId } from "../native/ids.js";
import { type Complex, type DTypeInfo, dtypeOfArray, type TypedArray } from "./dtype.js";
import { gather } from "./nested.js";
import { fitShape, formatDims, sizeOf } from "./shape.js";

export type Values<T> = T | readonly Values<T>[];

/** A value, a typed array, or arrays of either nested to any rank. */
export type TensorData = Values<number | bigint | boolean | Complex | TypedArray>;

/** A detached array looks empty, and would otherwise pass for an empty tensor. */
function checkAttached(array: TypedArray): void {
  if (array.length > 0) return;
  try {
    array.at(0);
  } catch (cause) {
    const message = "This typed array's buffer is detached: it was transferred, or its tensor has been disposed.";
    throw new TensorspanError("ERR_DISPOSED", message, { cause });
  }
}

function fromValues(data: unknown, dtype: DTypeInfo | undefined, shape: unknown, device: DeviceIndex): TensorId {
  const { values, stagedAs, type, shape: found } = gather(data, dtype);
  const dims = shape === undefined ? found : fitShape(shape, sizeOf(found), () => `data of shape ${formatDims(found)}`);
  return addon.tensorFromArray(values, stagedAs.index, type.index, dims, false, device);
}

function fromTypedArray(
  array: TypedArray,
  dtype: DTypeInfo | undefined,
  shape: unknown,
  device: DeviceIndex,
): TensorId {
  checkAttached(array);
  const own = dtypeOfArray(array);
  const type = dtype ?? own;
  const isSameBytes = type === own || (type.array.name === array[Symbol.toStringTag] && type.kind !== "bool");
  if (!isSameBytes) return fromValues(array, type, shape, device);

  const size = array.byteLength / type.itemSize;
  if (!Number.isInteger(size)) {
    throw new TensorspanError("ERR_SHAPE", `${type.name} needs pairs of numbers, but got ${array.length} numbers.`);
  }
  const dims = shape === undefined ? [size] : fitShape(shape, size, () => `a typed array of ${size} elements`);
  // Node-API does not know the size of a Float16Array's elements.
  const known = own.name === "float16" ? new Uint16Array(array.buffer, array.byteOffset, array.length) : array;
  return addon.tensorFromArray(known, type.index, type.index, dims, true, device);
}

/** Copies `data` into a new native tensor. The dtype and the shape, where they are not given, follow from the data. */
export function fromData(
  data: TensorData,
  dtype: DTypeInfo | undefined,
  shape: unknown,
  device: DeviceIndex,
): TensorId {
  return types.isTypedArray(data) ? fromTypedArray(data, dtype, shape, device) : fromValues(data, dtype, shape, device);
}
