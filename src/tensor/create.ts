import { types } from "node:util";
import { checkOptions, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { DeviceIndex } from "../native/devices.js";
import type { TensorId } from "../native/ids.js";
import { type Device, HOST, parseDevice } from "./device.js";
import {
  type Complex,
  type DType,
  dtypeInfo,
  type DTypeInfo,
  type DTypeOf,
  dtypeOfArray,
  type TypedArray,
} from "./dtype.js";
import { gather } from "./nested.js";
import { checkShape, fitShape, formatDims, sizeOf } from "./shape.js";
import { adopt, adoptInScope, type DLPackCapsule, type Tensor } from "./tensor.js";

export interface CreateOptions<D extends DType = DType> {
  dtype?: D | undefined;
  /** On a GPU, the call blocks until the values are there. */
  device?: Device | undefined;
}

export interface TensorOptions<D extends DType = DType> extends CreateOptions<D> {
  /** Another shape for the same elements. One dim may be -1. */
  shape?: readonly number[] | undefined;
}

type Values<T> = T | readonly Values<T>[];

/** A value, a typed array, or arrays of either nested to any rank. */
export type TensorData = Values<number | bigint | boolean | Complex | TypedArray>;

const float32 = dtypeInfo("float32");

/** The dtype that the options ask for, if any. */
export function readOptions(options: CreateOptions, known: readonly string[]): DTypeInfo | undefined {
  checkOptions("options", options, known);
  const { dtype } = options;
  return dtype === undefined ? undefined : dtypeInfo(dtype);
}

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

/**
 * Copies values into a new tensor in shared memory. Floats are rounded to the dtype; any other change of a value is
 * an error. A typed array of the kind that the dtype's `data` has is taken as those very bytes.
 *
 * @example
 * tensor([[1, 2], [3, 4]]); // float32[2, 2]
 * tensor(pixels, { shape: [-1, 64] });
 * tensor([1, 2, 3], { dtype: "int64" });
 */
export function tensor<D extends DType>(data: TensorData, options: TensorOptions<D> & { dtype: D }): Tensor<D>;
export function tensor(data: Values<number>, options?: TensorOptions<never>): Tensor<"float32">;
export function tensor(data: Values<boolean>, options?: TensorOptions<never>): Tensor<"bool">;
export function tensor(data: Values<bigint>, options?: TensorOptions<never>): Tensor<"int64">;
export function tensor(data: Values<Complex>, options?: TensorOptions<never>): Tensor<"complex64">;
export function tensor<A extends TypedArray>(
  data: A | readonly A[],
  options?: TensorOptions<never>,
): Tensor<DTypeOf<A>>;
export function tensor(data: TensorData, options?: TensorOptions): Tensor;
export function tensor(data: TensorData, options: TensorOptions = {}): Tensor {
  const dtype = readOptions(options, ["dtype", "shape", "device"]);
  const { shape } = options;
  const device = parseDevice(options.device);
  return adoptInScope(
    types.isTypedArray(data) ? fromTypedArray(data, dtype, shape, device) : fromValues(data, dtype, shape, device),
  );
}

/** A one-dimensional, counted copy, in no scope. */
export function snapshot(array: TypedArray): Tensor {
  return adopt(fromTypedArray(array, undefined, undefined, HOST));
}

/**
 * A tensor in shared memory whose values are whatever that memory last held. The fastest way to one you will fill.
 *
 * @example
 * const batch = empty([32, 64]);
 * batch.data.set(pixels);
 */
export function empty<D extends DType = "float32">(
  shape: readonly number[],
  options: CreateOptions<D> = {},
): Tensor<NoInfer<D>> {
  const type = readOptions(options, ["dtype", "device"]) ?? float32;
  return adoptInScope(addon.tensorCreate(type.index, checkShape(shape), false, parseDevice(options.device)));
}

/**
 * A tensor of zeros in shared memory.
 *
 * @example
 * zeros([2, 3], { dtype: "int32" });
 */
export function zeros<D extends DType = "float32">(
  shape: readonly number[],
  options: CreateOptions<D> = {},
): Tensor<NoInfer<D>> {
  const type = readOptions(options, ["dtype", "device"]) ?? float32;
  if (type.name === "float8_e8m0fnu") throw new TensorspanError("ERR_DTYPE", `${type.name} has no zero.`);
  return adoptInScope(addon.tensorCreate(type.index, checkShape(shape), true, parseDevice(options.device)));
}

/**
 * A tensor of ones in shared memory.
 *
 * @example
 * ones([2, 3], { dtype: "bool" });
 */
export function ones<D extends DType = "float32">(
  shape: readonly number[],
  options: CreateOptions<D> = {},
): Tensor<NoInfer<D>> {
  const type = readOptions(options, ["dtype", "device"]) ?? float32;
  return adoptInScope(addon.tensorFill(type.index, checkShape(shape), 1, parseDevice(options.device)));
}

/**
 * Consumes a DLPack capsule from `toDLPack()` or another addon, and gives a tensor over the same memory.
 *
 * @example
 * using frame = fromDLPack(camera.capture());
 */
export function fromDLPack(capsule: DLPackCapsule): Tensor {
  const id = addon.capsuleImport(capsule);
  if (id === undefined) throw invalidArgument("capsule", "a DLPack capsule", capsule, "ERR_DLPACK");
  return adoptInScope(id);
}
