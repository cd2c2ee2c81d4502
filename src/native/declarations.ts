import type { ErrorCode } from "../errors.js";
import type { BridgeAddon } from "./bridge.js";
import type { CheckpointAddon } from "./checkpoint.js";
import type { CollectorAddon } from "./collector.js";
import type { ComparisonAddon } from "./comparisons.js";
import type { DeviceAddon, DeviceIndex } from "./devices.js";
import type { DisplayAddon } from "./display.js";
import type { ElementwiseAddon } from "./elementwise.js";
import type { DTypeIndex, TensorId } from "./ids.js";
import type { InspectionAddon } from "./inspection.js";
import type { JobAddon, JobId } from "./jobs.js";
import type { MemoryStats } from "./memory.js";
import type { QuantizedAddon } from "./quantized.js";
import type { ReductionAddon } from "./reductions.js";
import type { SupplierAddon } from "./suppliers.js";
import type { SystemAddon } from "./system.js";

/** This is everything that the addon exports. An id that a function returns must go to `adopt`, or be released. */
export interface Addon
  extends
    BridgeAddon,
    CheckpointAddon,
    CollectorAddon,
    ComparisonAddon,
    DeviceAddon,
    DisplayAddon,
    ElementwiseAddon,
    InspectionAddon,
    JobAddon,
    QuantizedAddon,
    ReductionAddon,
    SupplierAddon,
    SystemAddon {
  // Errors

  /** `errno` is 0 unless a system call on a file failed. */
  setErrorFactory(make: (code: ErrorCode, message: string, errno: number) => Error): void;

  // Tensors

  /**
   * `tensorOwn` fills this with the dtype's index, is shared, is read-only, the device, the rank, shape and strides.
   */
  readonly scratch: Float64Array;
  dtypeTable(): { name: string; itemSize: number }[];
  /** Releases the tensor once `owner` has been collected, and describes it in `scratch`. */
  tensorOwn(id: TensorId, owner: object): void;
  tensorCreate(dtype: DTypeIndex, shape: readonly number[], zeroed: boolean, device?: DeviceIndex): TensorId;
  tensorFill(dtype: DTypeIndex, shape: readonly number[], value: number, device?: DeviceIndex): TensorId;
  /** Reads the bytes of `array` as `from`, and casts them. */
  tensorFromArray(
    array: ArrayBufferView,
    from: DTypeIndex,
    to: DTypeIndex,
    shape: readonly number[],
    countAsCopy: boolean,
    device?: DeviceIndex,
  ): TensorId;
  /** Casts the values into the bytes of `array`, in row-major order. */
  tensorToArray(id: TensorId, dtype: DTypeIndex, array: ArrayBufferView): void;
  tensorRetain(id: TensorId): TensorId;
  /** Tells whether it would reach a worker as a file's descriptor. */
  tensorIsUnchangedFile(id: TensorId): boolean;
  /** `offset` counts elements from the first one of `id`. */
  tensorView(id: TensorId, shape: readonly number[], strides: readonly number[], offset: number): TensorId;
  /** A cast to the same dtype is a counted copy. */
  tensorCast(id: TensorId, dtype: DTypeIndex): TensorId;
  tensorRelease(id: TensorId): void;
  /** Gives the index of the first value that the real float type cannot hold even when rounded, or -1. */
  findOutOfRange(values: Float64Array, dtype: DTypeIndex): number;
  memoryStats(): MemoryStats;

  // Matmul

  tensorMatmul(a: TensorId, b: TensorId): TensorId;
  tensorMatmulJob(a: TensorId, b: TensorId): JobId<TensorId>;

  // Buffers

  /** The buffer holds its own reference to the tensor's memory. */
  bufferCreate(id: TensorId): ArrayBuffer;
  /** Detaches the tensor's latest buffer and drops its reference. Only for a buffer that no user has seen. */
  bufferDetach(id: TensorId, buffer: ArrayBuffer): void;
  /** Releases a tensor whose buffer lives on. Returns whether such buffers have made a minor collection due. */
  tensorReleaseLeavingBuffer(id: TensorId): boolean;

  // Capsules

  capsuleExport(id: TensorId, legacy: boolean): object;
  /** Gives undefined when `value` is not a capsule. */
  capsuleImport(value: unknown): TensorId | undefined;
}
