// These functions are the forms of Tensor's methods that take their first operand as an argument.
import { invalidArgument } from "../arguments.js";
import type { AllcloseOptions } from "./compute/equality.js";
import type { Promoted, Quotient } from "./compute/promotion.js";
import { binary, checkTensor, type Operand, Tensor } from "./tensor.js";

/**
 * Like `a.add(b)`, where `a` may be a number too.
 *
 * @example
 * add(1, x);
 */
export function add<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary("add", a, b);
}

/**
 * Like `a.sub(b)`, where `a` may be a number too.
 *
 * @example
 * sub(1, probabilities);
 */
export function sub<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary("sub", a, b);
}

/**
 * Like `a.mul(b)`, where `a` may be a number too.
 *
 * @example
 * mul(2, x);
 */
export function mul<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary("mul", a, b);
}

/**
 * Like `a.div(b)`, where `a` may be a number too.
 *
 * @example
 * div(1, x);
 */
export function div<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Quotient<A, B>> {
  return binary("div", a, b);
}

/**
 * Like `a.floorDiv(b)`, where `a` may be a number too.
 *
 * @example
 * floorDiv(1024, strides);
 */
export function floorDiv<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary("floorDiv", a, b);
}

/**
 * Like `a.pow(b)`, where `a` may be a number too.
 *
 * @example
 * pow(10000, exponents);
 */
export function pow<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
  return binary("pow", a, b);
}

/**
 * Takes `a` where the bool tensor `condition` is true, and `b` elsewhere. All three broadcast.
 *
 * @example
 * where(mask, scores, -Infinity);
 */
export function where<A extends Operand, B extends Operand>(condition: Tensor, a: A, b: B): Tensor<Promoted<A, B>> {
  if (!(condition instanceof Tensor)) throw invalidArgument("the condition for where", "a bool tensor", condition);
  return condition.where(a, b);
}

/**
 * Whether two tensors have the same shape and the same values, whatever their dtypes. NaN equals nothing.
 *
 * @example
 * equal(tensor([1, 2]), tensor([1n, 2n])); // true
 */
export function equal(a: Tensor, b: Tensor): boolean {
  return checkTensor("each operand of equal", a).equal(b);
}

/**
 * Whether |a - b| <= atol + rtol * |b| for every pair of elements, with broadcasting, as in NumPy and PyTorch.
 *
 * @example
 * allclose(logits, expected, { atol: 1e-4 });
 */
export function allclose(a: Tensor, b: Tensor, options: AllcloseOptions = {}): boolean {
  return checkTensor("each operand of allclose", a).allclose(b, options);
}
