import { checkOptions, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { type Device, HOST, parseDevice } from "./device.js";
import { type Complex, type DType, dtypeInfo, type DTypeInfo, type DTypeOf, type TypedArray } from "./dtype.js";
import { fromData, type TensorData, type Values } from "./from-data.js";
import { checkShape } from "./shape.js";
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

const float32 = dtypeInfo("float32");

/** Gives the dtype that the options ask for, if any. */
export function readOptions(options: CreateOptions, known: readonly string[]): DTypeInfo | undefined {
  checkOptions("options", options, known);
  const { dtype } = options;
  return dtype === undefined ? undefined : dtypeInfo(dtype);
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
  return adoptInScope(fromData(data, dtype, shape, device));
}

/** Makes a one-dimensional, counted copy, in no scope. */
export function snapshot(array: TypedArray): Tensor {
  return adopt(fromData(array, undefined, undefined, HOST));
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
