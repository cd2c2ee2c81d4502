import type { TensorId } from "./ids.js";
import type { JobId } from "./jobs.js";

export type Weights = [blocks: TensorId, type: string, shape: readonly number[]];

export interface QuantizedAddon {
  /** Both give the blocks. */
  quantize(source: TensorId, type: string): TensorId;
  quantizeJob(source: TensorId, type: string): JobId<TensorId>;
  dequantize(...weights: Weights): TensorId;
  dequantizeJob(...weights: Weights): JobId<TensorId>;
  dequantizeRows(...operands: [...Weights, indices: TensorId]): TensorId;
  matmulT(...operands: [...Weights, x: TensorId]): TensorId;
  matmulTJob(...operands: [...Weights, x: TensorId]): JobId<TensorId>;
}
