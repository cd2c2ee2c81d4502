import type { TensorId } from "./ids.js";

/** This is what native/node/comparisons.cpp exports. native/core/compute/compare.h has the rules. */
export interface ComparisonAddon {
  tensorCompare(
    a: TensorId,
    b: TensorId,
    atol: number,
    rtol: number,
  ): { count: number; nanCount: number; largest: number; position: number };
  /** Gives how many bytes differ. */
  tensorCompareBytes(a: TensorId, b: TensorId): number;
}
