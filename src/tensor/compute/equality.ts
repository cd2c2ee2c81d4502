import { checkFlag, checkOptions, invalidArgument } from "../../arguments.js";
import { TensorspanError } from "../../errors.js";
import { addon } from "../../native/addon.js";
import { type Dims, formatDims } from "../shape.js";
import { hostIdOf, labelOf, Tensor } from "../tensor.js";

export interface AllcloseOptions {
  /** The tolerance relative to the second tensor. The default is 1e-5. */
  rtol?: number | undefined;
  /** The absolute tolerance. The default is 1e-8. */
  atol?: number | undefined;
  /** Whether NaN is close to NaN. The default is false. */
  equalNan?: boolean | undefined;
}

function checkOperands(name: string, ...operands: Tensor[]): void {
  for (const operand of operands) {
    if (!(operand instanceof Tensor)) throw invalidArgument(`each operand of ${name}`, "a tensor", operand);
    hostIdOf(operand);
  }
}

function checkTolerance(name: string, value: unknown): number {
  if (typeof value !== "number" || !(value >= 0)) throw invalidArgument(name, "a number that is at least 0", value);
  return value;
}

function hasNan(x: Tensor): boolean {
  if (x.size === 0) return false;
  using isNan = x.ne(x);
  using any = isNan.max();
  return any.item();
}

function agree(a: Tensor, b: Tensor, atol: number, rtol: number, equalNan: boolean): boolean {
  return addon.tensorCompare(hostIdOf(a), hostIdOf(b), atol, rtol).count === 0 && (equalNan || !hasNan(a));
}

function commonShape(a: Tensor, b: Tensor): Dims {
  const rank = Math.max(a.rank, b.rank);
  return Array.from({ length: rank }, (_, dim) => {
    const [left = 1, right = 1] = [a.shape.at(dim - rank), b.shape.at(dim - rank)];
    if (left === right || left === 1 || right === 1) return left === 1 ? right : left;
    const operands = `a is ${labelOf(a)} and b is ${labelOf(b)}`;
    throw new TensorspanError("ERR_SHAPE", `allclose: the shapes do not broadcast. ${operands}.`);
  });
}

/**
 * Whether two tensors have the same shape and the same values, whatever their dtypes. NaN equals nothing.
 *
 * @example
 * equal(tensor([1, 2]), tensor([1n, 2n])); // true
 */
export function equal(a: Tensor, b: Tensor): boolean {
  checkOperands("equal", a, b);
  return formatDims(a.shape) === formatDims(b.shape) && agree(a, b, 0, 0, false);
}

/**
 * Whether |a - b| <= atol + rtol * |b| for every pair of elements, with broadcasting, as in NumPy and PyTorch.
 *
 * @example
 * allclose(logits, expected, { atol: 1e-4 });
 */
export function allclose(a: Tensor, b: Tensor, options: AllcloseOptions = {}): boolean {
  checkOperands("allclose", a, b);
  checkOptions("options", options, ["rtol", "atol", "equalNan"]);
  const rtol = checkTolerance("rtol", options.rtol ?? 1e-5);
  const atol = checkTolerance("atol", options.atol ?? 1e-8);
  const equalNan = checkFlag("equalNan", options.equalNan, false);
  const shape = commonShape(a, b);
  using left = a.broadcastTo(shape);
  using right = b.broadcastTo(shape);
  return agree(left, right, atol, rtol, equalNan);
}
