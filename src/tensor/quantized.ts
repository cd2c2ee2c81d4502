import { inspect } from "node:util";
import { checkOptions, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import type { Abortable } from "../job.js";
import { DISPLAY, type MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import type { Weights } from "../native/quantized.js";
import { type Attributes, Composite, type Description } from "./composite.js";
import { computeAsync } from "./compute/async.js";
import { tensor, type TensorData } from "./create.js";
import { displayComposite } from "./display.js";
import { checkAttributes, toPart, withParts } from "./parts.js";
import { checkShape, formatDims, sizeOf } from "./shape.js";
import { adoptInScope, idOf, Tensor } from "./tensor.js";

/** The types that `quantize` makes. */
export type QuantizeType = `q${4 | 5 | 8}_${0 | 1}` | `q${2 | 3 | 4 | 5 | 6 | 8}_k` | "f16" | "f32";

/** Those, and the others that a file may hold. ggml keeps adding to them. */
export type QuantizedDType = QuantizeType | "iq4_nl" | "iq4_xs" | "mxfp4" | "tq1_0" | "tq2_0" | (string & {});

export interface QuantizedParts {
  dtype: QuantizedDType;
  /** In elements. */
  shape: readonly number[];
  /** Contiguous bytes. A tensor is not copied, and has the same shape but for its last dim, which counts bytes. */
  blocks: Tensor | TensorData;
  attributes?: Attributes | undefined;
}

export const QUANTIZED = "quantized";

const constructing = Symbol("constructing");

/** Takes over the part of a description that has been checked. */
export let toQuantized: (description: Description) => QuantizedTensor;

/** A tensor in one of ggml's block types. It comes from `Tensor.quantize`, a checkpoint or a worker. */
export class QuantizedTensor extends Composite {
  readonly layout = QUANTIZED;
  readonly dtype: QuantizedDType;
  /** The packed bytes, as GGUF stores them. The last dim counts the bytes of a row. */
  readonly blocks: Tensor<"uint8">;

  static {
    toQuantized = (description) => new QuantizedTensor(constructing, description);
  }

  private constructor(token: symbol, description: Description) {
    if (token !== constructing) {
      throw new TensorspanError("ERR_INVALID_ARGUMENT", "Make a QuantizedTensor with quantize() or quantizedTensor().");
    }
    super(description);
    this.dtype = description.dtype;
    // The description has been checked.
    this.blocks = description.parts[0]!.tensor as Tensor<"uint8">;
    Object.freeze(this);
  }

  get rank(): number {
    return this.shape.length;
  }

  /** The number of elements. */
  get size(): number {
    return sizeOf(this.shape);
  }

  /** Of the blocks. */
  get byteLength(): number {
    return this.blocks.byteLength;
  }

  /** Every element, in new shared memory. */
  dequantize(): Tensor<"float32"> {
    return adoptInScope(addon.dequantize(...this.#weights()));
  }

  /** `dequantize`, off the event loop. */
  dequantizeAsync(options: Abortable = {}): Promise<Tensor<"float32">> {
    return computeAsync(() => addon.dequantizeJob(...this.#weights()), options);
  }

  /**
   * The positions `indices` of the first dim, of which only those are read. The indices may have any shape, which takes
   * the place of that dim.
   *
   * @example
   * embeddings.dequantizeRows([464, 3290]).shape; // [2, 768]
   */
  dequantizeRows(indices: Tensor | TensorData): Tensor<"float32"> {
    const weights = this.#weights();
    if (indices instanceof Tensor) return adoptInScope(addon.dequantizeRows(...weights, idOf(indices)));
    const given = tensor(indices, { dtype: "int64" });
    try {
      return adoptInScope(addon.dequantizeRows(...weights, idOf(given)));
    } finally {
      given.dispose();
    }
  }

  /**
   * `x` of shape [..., k] times the transpose of these weights of shape [n, k], computed on the packed blocks.
   *
   * @example
   * randn([512, 256]).quantize("q4_k").matmulT(randn([3, 256])).shape; // [3, 512]
   */
  matmulT(x: Tensor): Tensor<"float32"> {
    return adoptInScope(addon.matmulT(...this.#weights(), operand(x)));
  }

  /** `matmulT`, off the event loop. */
  matmulTAsync(x: Tensor, options: Abortable = {}): Promise<Tensor<"float32">> {
    return computeAsync(() => addon.matmulTJob(...this.#weights(), operand(x)), options);
  }

  override toString(): string {
    return `QuantizedTensor ${this.#label()} (${this.isDisposed ? "disposed" : `${this.byteLength} bytes`})`;
  }

  /** @internal */
  [inspect.custom](): string {
    // The prototype, and objects made from it, are inspected too.
    return #label in this ? this.toString() : "QuantizedTensor {}";
  }

  /** @internal */
  [DISPLAY](): MimeBundle {
    return displayComposite("QuantizedTensor", this);
  }

  #label(): string {
    return `${this.dtype}${formatDims(this.shape)}`;
  }

  #weights(): Weights {
    if (!this.isDisposed) return [idOf(this.blocks), this.dtype, this.shape];
    throw new TensorspanError(
      "ERR_DISPOSED",
      `This ${this.#label()} tensor has been disposed. If a scope made it, return it from there or pass it to keep().`,
    );
  }
}

function operand(x: Tensor): TensorId {
  if (!(x instanceof Tensor)) throw invalidArgument("x", "a Tensor", x);
  return idOf(x);
}

function checkType(name: string, type: unknown): string {
  if (typeof type !== "string") throw invalidArgument(name, 'the name of a type, such as "q4_k"', type);
  return type;
}

function around(blocks: Tensor, dtype: string, shape: readonly number[]): QuantizedTensor {
  const parts = [{ role: "data", type: "", tensor: blocks }];
  return toQuantized({ layout: QUANTIZED, dtype, shape, attributes: null, parts });
}

export function quantize(source: Tensor, type: QuantizeType): QuantizedTensor {
  return around(adoptInScope(addon.quantize(idOf(source), checkType("type", type))), type, source.shape);
}

export async function quantizeAsync(source: Tensor, type: QuantizeType, options: Abortable): Promise<QuantizedTensor> {
  return around(
    await computeAsync(() => addon.quantizeJob(idOf(source), checkType("type", type)), options),
    type,
    source.shape,
  );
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
    dtype: checkType("dtype", given.dtype),
    shape: checkShape(given.shape),
    attributes: checkAttributes("attributes", given.attributes),
  };
  return toQuantized(withParts(head, (add) => add("data", toBlocks(given.blocks, head.shape))));
}
