import { types } from "node:util";
import { checkFlag, checkOptions, invalidArgument } from "../../arguments.js";
import { addon } from "../../native/addon.js";
import type { TensorId } from "../../native/ids.js";
import { reductions } from "../../native/reductions.js";
import { type DType, dtypeInfo } from "../dtype.js";
import { checkInteger } from "../shape.js";
import { adoptInScope, idOf, Tensor } from "../tensor.js";
import { ElementwiseMethods } from "./elementwise.js";

export interface ReduceOptions {
  /** Whether each reduced dim stays, with length 1. */
  keepDim?: boolean | undefined;
}

export interface TopkOptions {
  /** By default the last. */
  dim?: number | undefined;
  /** False for the smallest values. */
  largest?: boolean | undefined;
}

/** One dim, several, or with `undefined` or `null` all of them. */
type ReducedDims = number | readonly number[] | null | undefined;

/** An array or a typed array of integers. */
type IndexList = ArrayLike<number | bigint> & Iterable<number | bigint>;

type Whole = "bool" | `${"" | "u"}int${8 | 16 | 32 | 64}`;
type SumDType<D extends DType> = D extends "uint64" ? D : D extends Whole ? "int64" : D;
type MeanDType<D extends DType> = D extends Whole ? "float64" : D;

const int64 = dtypeInfo("int64");
const float64 = dtypeInfo("float64");

function checkDims(name: string, dims: unknown): number[] | undefined {
  if (dims === undefined || dims === null) return undefined;
  if (typeof dims === "number") return [checkInteger("dim", dims)];
  if (!Array.isArray(dims)) throw invalidArgument(`the dims for ${name}`, "an integer or an array of them", dims);
  return Array.from(dims, (dim) => checkInteger("each dim", dim));
}

function reduce(
  name: (typeof reductions)[number],
  id: TensorId,
  dims: ReducedDims,
  options: ReduceOptions = {},
): TensorId {
  checkOptions("options", options, ["keepDim"]);
  return addon.tensorReduce(
    id,
    reductions.indexOf(name),
    checkDims(name, dims),
    checkFlag("keepDim", options.keepDim, false),
  );
}

function selectByList(id: TensorId, dim: number, list: IndexList): TensorId {
  if (!Array.isArray(list) && !types.isTypedArray(list)) {
    throw invalidArgument("indices", "a tensor or an array of integers", list);
  }
  const values = new Float64Array(list.length);
  for (let i = 0; i < values.length; i++) {
    const index: unknown = list[i];
    const value = typeof index === "bigint" || typeof index === "number" ? Number(index) : NaN;
    if (!Number.isSafeInteger(value)) throw invalidArgument(`indices[${i}]`, "a safe integer", index);
    values[i] = value;
  }
  const indices = addon.tensorFromArray(values, float64.index, int64.index, [values.length], false);
  try {
    return addon.tensorIndexSelect(id, dim, indices);
  } finally {
    addon.tensorRelease(indices);
  }
}

/** The methods of `Tensor` that work along dims. The core checks those against the shape. */
export abstract class ReductionMethods<D extends DType> extends ElementwiseMethods<D> {
  /**
   * The sum over one dim, several, or by default all. Integers and bools add up in 64 bits.
   *
   * @example
   * x.sum().item();
   * x.sum([0, 2], { keepDim: true });
   */
  sum(this: Tensor<D>, dims?: ReducedDims, options?: ReduceOptions): Tensor<SumDType<D>> {
    return adoptInScope(reduce("sum", idOf(this), dims, options));
  }

  /** The mean over one dim, several, or by default all. That of integers or bools is float64. */
  mean(this: Tensor<D>, dims?: ReducedDims, options?: ReduceOptions): Tensor<MeanDType<D>> {
    return adoptInScope(reduce("mean", idOf(this), dims, options));
  }

  /** The least value over one dim, several, or by default all. NaN if any is NaN. */
  min(this: Tensor<D>, dims?: ReducedDims, options?: ReduceOptions): Tensor<D> {
    return adoptInScope(reduce("min", idOf(this), dims, options));
  }

  /** The greatest value over one dim, several, or by default all. NaN if any is NaN. */
  max(this: Tensor<D>, dims?: ReducedDims, options?: ReduceOptions): Tensor<D> {
    return adoptInScope(reduce("max", idOf(this), dims, options));
  }

  /** Where `min` is first found. Over several dims, the index counts through them in row-major order. */
  argmin(this: Tensor<D>, dims?: ReducedDims, options?: ReduceOptions): Tensor<"int64"> {
    return adoptInScope(reduce("argmin", idOf(this), dims, options));
  }

  /**
   * Where `max` is first found. Over several dims, the index counts through them in row-major order.
   *
   * @example
   * tensor([[1, 9], [7, 7]]).argmax(-1).toArray(); // [1n, 0n]
   */
  argmax(this: Tensor<D>, dims?: ReducedDims, options?: ReduceOptions): Tensor<"int64"> {
    return adoptInScope(reduce("argmax", idOf(this), dims, options));
  }

  /** The exponentials of a float tensor, scaled to add up to 1 along `dim`. */
  softmax(this: Tensor<D>, dim: number): Tensor<D> {
    return adoptInScope(addon.tensorSoftmax(idOf(this), checkInteger("the dim for softmax", dim)));
  }

  /**
   * The `k` largest values along a dim, largest first, and their indices. Equal values keep their order.
   *
   * @example
   * const { values, indices } = logits.softmax(-1).topk(5);
   */
  topk(this: Tensor<D>, k: number, options: TopkOptions = {}): { values: Tensor<D>; indices: Tensor<"int64"> } {
    checkOptions("options", options, ["dim", "largest"]);
    const { dim = -1, largest } = options;
    const [values, indices] = addon.tensorTopk(
      idOf(this),
      checkInteger("k", k),
      checkInteger("dim", dim),
      checkFlag("largest", largest, true),
    );
    return { values: adoptInScope(values), indices: adoptInScope(indices) };
  }

  /**
   * The listed positions of `dim`, in new memory. The shape of `indices` takes the place of that dim.
   *
   * @example
   * embeddings.indexSelect(0, [15496, 995, -1]);
   */
  indexSelect(this: Tensor<D>, dim: number, indices: Tensor | IndexList): Tensor<D> {
    checkInteger("the dim for indexSelect", dim);
    return adoptInScope(
      indices instanceof Tensor
        ? addon.tensorIndexSelect(idOf(this), dim, idOf(indices))
        : selectByList(idOf(this), dim, indices),
    );
  }
}
