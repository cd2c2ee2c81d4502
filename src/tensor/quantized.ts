import { checkOptions } from "../arguments.js";
import { checkBlockType, QUANTIZED, type QuantizedDType } from "./block-types.js";
import type { Attributes } from "./composite.js";
import { tensor } from "./create.js";
import type { TensorData } from "./from-data.js";
import { checkAttributes, toPart, withParts } from "./parts.js";
import { checkShape, sizeOf } from "./shape.js";
import { type QuantizedTensor, Tensor, toQuantized } from "./tensor.js";

export interface QuantizedParts {
  dtype: QuantizedDType;
  /** In elements. */
  shape: readonly number[];
  /** Contiguous bytes. A tensor is not copied, and has the same shape but for its last dim, which counts bytes. */
  blocks: Tensor | TensorData;
  attributes?: Attributes | undefined;
}

/** Bytes that are no tensor yet are divided into rows. */
function toBlocks(blocks: Tensor | TensorData, shape: readonly number[]): Tensor {
  if (blocks instanceof Tensor || !ArrayBuffer.isView(blocks)) return toPart(blocks);
  const leading = shape.slice(0, -1);
  return tensor(blocks, { shape: [...leading, Math.floor(blocks.length / Math.max(sizeOf(leading), 1))] });
}

/**
 * Describes blocks that are already packed.
 *
 * @example
 * quantizedTensor({ dtype: "q8_0", shape: [2, 32], blocks: new Uint8Array(2 * 34) });
 */
export function quantizedTensor(given: QuantizedParts): QuantizedTensor {
  checkOptions("the argument of quantizedTensor", given, ["dtype", "shape", "blocks", "attributes"]);
  const head = {
    layout: QUANTIZED,
    dtype: checkBlockType("dtype", given.dtype),
    shape: checkShape(given.shape),
    attributes: checkAttributes("attributes", given.attributes),
  };
  return toQuantized(withParts(head, (add) => add("data", toBlocks(given.blocks, head.shape))));
}
