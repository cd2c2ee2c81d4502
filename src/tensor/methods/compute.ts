import type { Abortable } from "../../job.js";
import { allclose, type AllcloseOptions, equal } from "../compute/equality.js";
import { matmul, matmulAsync } from "../compute/matmul.js";
import type { DType } from "../dtype.js";
import { quantize, quantizeAsync, type QuantizedTensor, type QuantizeType } from "../quantized.js";
import type { Tensor } from "../tensor.js";
import { ReductionMethods } from "./reductions.js";

/** The methods of `Tensor` that combine many elements. Each declares `this: Tensor<D>`, and delegates. */
export abstract class ComputeMethods<D extends DType> extends ReductionMethods<D> {
  /** Whether `other` has the same shape and the same values, whatever its dtype. NaN equals nothing. */
  equal(this: Tensor<D>, other: Tensor): boolean {
    return equal(this, other);
  }

  /**
   * Whether every element is within `atol + rtol * |other|` of `other`'s, with broadcasting.
   *
   * @example
   * logits.allclose(expected, { atol: 1e-4 });
   */
  allclose(this: Tensor<D>, other: Tensor, options: AllcloseOptions = {}): boolean {
    return allclose(this, other, options);
  }

  /**
   * The matrix product, by NumPy's rules: the last two dims are matrices, and those before them broadcast. A vector
   * counts as a row on the left and as a column on the right. A transposed view needs no copy first.
   *
   * @example
   * queries.matmul(keys.t()); // [heads, m, k] by [heads, k, n] gives [heads, m, n]
   */
  matmul(this: Tensor<D>, other: Tensor<D>): Tensor<D> {
    return matmul(this, other);
  }

  /** `matmul`, off the event loop. The operands may be disposed at once, but not written to until it settles. */
  matmulAsync(this: Tensor<D>, other: Tensor<D>, options: Abortable = {}): Promise<Tensor<D>> {
    return matmulAsync(this, other, options);
  }

  /**
   * The rows packed into ggml's blocks. Their length must be a multiple of 32, or of 256 for the `_k` types.
   *
   * @example
   * ones([4, 256]).quantize("q4_k").byteLength; // 576
   */
  quantize(this: Tensor<D>, type: QuantizeType): QuantizedTensor {
    return quantize(this, type);
  }

  /** `quantize`, off the event loop. The tensor may be disposed at once, but not written to until it settles. */
  quantizeAsync(this: Tensor<D>, type: QuantizeType, options: Abortable = {}): Promise<QuantizedTensor> {
    return quantizeAsync(this, type, options);
  }
}
