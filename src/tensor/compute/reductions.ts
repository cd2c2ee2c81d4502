import { types } from "node:util";
import { checkFlag, checkOptions, invalidArgument } from "../../arguments.js";
import { addon } from "../../native/addon.js";
import type { TensorId } from "../../native/ids.js";
import { reductions } from "../../native/reductions.js";
import { type DType, dtypeInfo } from "../dtype.js";
import { checkInteger } from "../shape.js";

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
export type ReducedDims = number | readonly number[] | null | undefined;

/** An array or a typed array of integers. */
export type IndexList = ArrayLike<number | bigint> & Iterable<number | bigint>;

type Whole = "bool" | `${"" | "u"}int${8 | 16 | 32 | 64}`;
export type SumDType<D extends DType> = D extends "uint64" ? D : D extends Whole ? "int64" : D;
export type MeanDType<D extends DType> = D extends Whole ? "float64" : D;

const int64 = dtypeInfo("int64");
const float64 = dtypeInfo("float64");

function checkDims(name: string, dims: unknown): number[] | undefined {
  if (dims === undefined || dims === null) return undefined;
  if (typeof dims === "number") return [checkInteger("dim", dims)];
  if (!Array.isArray(dims)) throw invalidArgument(`the dims for ${name}`, "an integer or an array of them", dims);
  return Array.from(dims, (dim) => checkInteger("each dim", dim));
}

export function reduce(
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

export function selectByList(id: TensorId, dim: number, list: IndexList): TensorId {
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

export function topk(id: TensorId, k: number, options: TopkOptions): [values: TensorId, indices: TensorId] {
  checkOptions("options", options, ["dim", "largest"]);
  const { dim = -1, largest } = options;
  return addon.tensorTopk(id, checkInteger("k", k), checkInteger("dim", dim), checkFlag("largest", largest, true));
}
