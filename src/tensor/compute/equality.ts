import { checkFlag, checkOptions, invalidArgument } from "../../arguments.js";
import { TensorspanError } from "../../errors.js";
import { addon } from "../../native/addon.js";
import { OperandKind } from "../../native/elementwise.js";
import type { TensorId } from "../../native/ids.js";
import { dtypeInfo } from "../dtype.js";
import { readElements } from "../read.js";
import { type Dims, formatDims, sizeOf } from "../shape.js";
import { broadcastTo, type Geometry } from "../views.js";
import { binaryOperations } from "./elementwise.js";
import { reduce } from "./reductions.js";

export interface AllcloseOptions {
  /** The tolerance relative to the second tensor. The default is 1e-5. */
  rtol?: number | undefined;
  /** The absolute tolerance. The default is 1e-8. */
  atol?: number | undefined;
  /** Whether NaN is close to NaN. The default is false. */
  equalNan?: boolean | undefined;
}

/** A comparand is a live tensor on the host, as a comparison needs it. */
export interface Comparand extends Geometry {
  readonly id: TensorId;
  readonly dtype: string;
}

function checkTolerance(name: string, value: unknown): number {
  if (typeof value !== "number" || !(value >= 0)) throw invalidArgument(name, "a number that is at least 0", value);
  return value;
}

function withTemporary<T>(id: TensorId, use: (id: TensorId) => T): T {
  try {
    return use(id);
  } finally {
    addon.tensorRelease(id);
  }
}

function hasNan(id: TensorId): boolean {
  const { tensor } = OperandKind;
  return withTemporary(addon.elementwiseBinary(binaryOperations.get("ne")!, tensor, id, tensor, id), (isNan) =>
    withTemporary(reduce("max", isNan, undefined), (any) => readElements(any, dtypeInfo("bool"), 1)(0) === true),
  );
}

function agree(a: TensorId, b: TensorId, shape: Dims, atol: number, rtol: number, equalNan: boolean): boolean {
  return addon.tensorCompare(a, b, atol, rtol).count === 0 && (equalNan || sizeOf(shape) === 0 || !hasNan(a));
}

function commonShape(a: Comparand, b: Comparand): Dims {
  const rank = Math.max(a.shape.length, b.shape.length);
  return Array.from({ length: rank }, (_, dim) => {
    const [left = 1, right = 1] = [a.shape.at(dim - rank), b.shape.at(dim - rank)];
    if (left === right || left === 1 || right === 1) return left === 1 ? right : left;
    const operands = `a is ${a.dtype}${formatDims(a.shape)} and b is ${b.dtype}${formatDims(b.shape)}`;
    throw new TensorspanError("ERR_SHAPE", `allclose: the shapes do not broadcast. ${operands}.`);
  });
}

function broadcast(tensor: Comparand, shape: Dims): TensorId {
  return addon.tensorView(tensor.id, shape, broadcastTo(tensor, shape).strides, 0);
}

export function areEqual(a: Comparand, b: Comparand): boolean {
  return formatDims(a.shape) === formatDims(b.shape) && agree(a.id, b.id, a.shape, 0, 0, false);
}

export function areClose(a: Comparand, b: Comparand, options: AllcloseOptions): boolean {
  checkOptions("options", options, ["rtol", "atol", "equalNan"]);
  const rtol = checkTolerance("rtol", options.rtol ?? 1e-5);
  const atol = checkTolerance("atol", options.atol ?? 1e-8);
  const equalNan = checkFlag("equalNan", options.equalNan, false);
  const shape = commonShape(a, b);
  return withTemporary(broadcast(a, shape), (left) =>
    withTemporary(broadcast(b, shape), (right) => agree(left, right, shape, atol, rtol, equalNan)),
  );
}
