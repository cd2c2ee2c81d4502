import type { DTypeIndex, TensorId } from "./ids.js";

/** The names are in the order of the core's `Reduction`. */
export const reductions = ["sum", "mean", "min", "max", "argmin", "argmax"] as const;

/** This is what native/node/reductions.cpp exports. Dims may count from the end, and the core checks them. */
export interface ReductionAddon {
  /** `reduction` is an index into `reductions`. Without `dims`, over all of them. */
  tensorReduce(id: TensorId, reduction: number, dims: readonly number[] | undefined, keepDim: boolean): TensorId;
  tensorSoftmax(id: TensorId, dim: number): TensorId;
  tensorTopk(id: TensorId, k: number, dim: number, largest: boolean): [values: TensorId, indices: TensorId];
  tensorIndexSelect(id: TensorId, dim: number, indices: TensorId): TensorId;
  tensorJoin(ids: readonly TensorId[], dim: number, isNewDim: boolean): TensorId;
  tensorRandom(dtype: DTypeIndex, shape: readonly number[], seed: bigint, isNormal: boolean): TensorId;
}
