import { checkOptions, invalidArgument } from "../../arguments.js";
import { addon } from "../../native/addon.js";
import { Binary, OperandKind, type OperandValue, Unary } from "../../native/elementwise.js";
import { Float } from "../../values/markers.js";
import type { DType } from "../dtype.js";
import { adoptInScope, idOf, Tensor } from "../tensor.js";
import type { Operand, Promoted, Quotient } from "./promotion.js";

export interface GeluOptions {
  /** `"tanh"` is the form that GPT-2 uses. */
  approximate?: "none" | "tanh" | undefined;
}

function kindOf(operand: Operand): OperandKind {
  if (operand instanceof Tensor) return OperandKind.tensor;
  if (typeof operand === "number") return Number.isSafeInteger(operand) ? OperandKind.integer : OperandKind.float;
  if (typeof operand === "boolean") return OperandKind.bool;
  if (operand instanceof Float) return OperandKind.float;
  if (typeof operand !== "bigint")
    throw invalidArgument("each operand", "a tensor, number, bigint or boolean", operand);
  if (operand < -(2n ** 63n) || operand >= 2n ** 64n) throw invalidArgument("a bigint", "within 64 bits", operand);
  return OperandKind.integer;
}

function valueOf(operand: Operand): OperandValue {
  if (operand instanceof Tensor) return idOf(operand);
  if (operand instanceof Float) return operand.value;
  return typeof operand === "boolean" ? Number(operand) : operand;
}

export function unary<D extends DType>(op: Unary, x: Tensor): Tensor<D> {
  return adoptInScope(addon.elementwiseUnary(op, idOf(x)));
}

export function binary<D extends DType>(op: Binary, a: Operand, b: Operand): Tensor<D> {
  return adoptInScope(addon.elementwiseBinary(op, kindOf(a), valueOf(a), kindOf(b), valueOf(b)));
}

export function gelu<D extends DType>(x: Tensor, options: GeluOptions): Tensor<D> {
  checkOptions("options", options, ["approximate"]);
  const { approximate = "none" } = options;
  if (approximate !== "none" && approximate !== "tanh") {
    throw invalidArgument("approximate", '"none" or "tanh"', approximate);
  }
  return unary(approximate === "tanh" ? Unary.geluTanh : Unary.gelu, x);
}

/**
 * Like `a.add(b)`, where `a` may be a number too.
 *
 * @example
 * add(1, x);
 */
export function add<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary(Binary.add, a, b);
}

/**
 * Like `a.sub(b)`, where `a` may be a number too.
 *
 * @example
 * sub(1, probabilities);
 */
export function sub<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary(Binary.sub, a, b);
}

/**
 * Like `a.mul(b)`, where `a` may be a number too.
 *
 * @example
 * mul(2, x);
 */
export function mul<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary(Binary.mul, a, b);
}

/**
 * Like `a.div(b)`, where `a` may be a number too.
 *
 * @example
 * div(1, x);
 */
export function div<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Quotient<A, B>> {
  return binary(Binary.div, a, b);
}

/**
 * Like `a.floorDiv(b)`, where `a` may be a number too.
 *
 * @example
 * floorDiv(1024, strides);
 */
export function floorDiv<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary(Binary.floorDiv, a, b);
}

/**
 * Like `a.pow(b)`, where `a` may be a number too.
 *
 * @example
 * pow(10000, exponents);
 */
export function pow<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary(Binary.pow, a, b);
}

/**
 * Takes `a` where the bool tensor `condition` is true, and `b` elsewhere. All three broadcast.
 *
 * @example
 * where(mask, scores, -Infinity);
 */
export function where<A extends Operand, B extends Operand>(condition: Tensor, a: A, b: B): Tensor<Promoted<A, B>> {
  if (!(condition instanceof Tensor)) throw invalidArgument("the condition for where", "a bool tensor", condition);
  return adoptInScope(addon.elementwiseWhere(idOf(condition), kindOf(a), valueOf(a), kindOf(b), valueOf(b)));
}
