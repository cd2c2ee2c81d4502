import { Binary, Unary } from "../../native/elementwise.js";
import { binary, gelu, type GeluOptions, unary, where } from "../compute/elementwise.js";
import type { FloatOf, Operand, Promoted, Quotient, RealOf } from "../compute/promotion.js";
import type { DType } from "../dtype.js";
import type { Tensor } from "../tensor.js";
import { ViewMethods } from "./views.js";

/** The methods of `Tensor` that work element by element. */
export abstract class ElementwiseMethods<D extends DType> extends ViewMethods<D> {
  /**
   * The sum, with broadcasting. Integers wrap.
   *
   * @example
   * x.add(bias);
   */
  add<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary(Binary.add, this, other);
  }

  /** The difference, with broadcasting. The function `sub` takes a number on the left. */
  sub<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary(Binary.sub, this, other);
  }

  /** The product of each pair of elements, with broadcasting. */
  mul<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary(Binary.mul, this, other);
  }

  /**
   * The true quotient, with broadcasting. That of integers is `float32`.
   *
   * @example
   * pixels.div(255);
   */
  div<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Quotient<{ dtype: T }, B>> {
    return binary(Binary.div, this, other);
  }

  /** The quotient rounded down, as by Python's `//`. That of integers is an integer, and a zero divisor throws. */
  floorDiv<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary(Binary.floorDiv, this, other);
  }

  /** Each element to the power of `other`, with broadcasting. Between integers, a negative power throws. */
  pow<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary(Binary.pow, this, other);
  }

  /** Whether each element equals `other`. NaN equals nothing. */
  eq(this: Tensor<D>, other: Operand): Tensor<"bool"> {
    return binary(Binary.eq, this, other);
  }

  /** Whether each element differs from `other`. NaN differs from everything. */
  ne(this: Tensor<D>, other: Operand): Tensor<"bool"> {
    return binary(Binary.ne, this, other);
  }

  /** Whether each element is less than `other`. */
  lt(this: Tensor<D>, other: Operand): Tensor<"bool"> {
    return binary(Binary.lt, this, other);
  }

  /** Whether each element is at most `other`. */
  le(this: Tensor<D>, other: Operand): Tensor<"bool"> {
    return binary(Binary.le, this, other);
  }

  /** Whether each element is greater than `other`. */
  gt(this: Tensor<D>, other: Operand): Tensor<"bool"> {
    return binary(Binary.gt, this, other);
  }

  /** Whether each element is at least `other`. */
  ge(this: Tensor<D>, other: Operand): Tensor<"bool"> {
    return binary(Binary.ge, this, other);
  }

  /**
   * Takes `a` where this bool tensor is true, and `b` elsewhere. All three broadcast.
   *
   * @example
   * x.gt(0).where(x, x.mul(0.01));
   */
  where<A extends Operand, B extends Operand>(this: Tensor<D>, a: A, b: B): Tensor<Promoted<A, B>> {
    return where(this, a, b);
  }

  /** -x. Integers wrap. */
  neg(this: Tensor<D>): Tensor<D> {
    return unary(Unary.neg, this);
  }

  /** |x|, which is real for a complex x. */
  abs<T extends DType>(this: Tensor<T>): Tensor<RealOf<T>> {
    return unary(Unary.abs, this);
  }

  /** x times x. Integers wrap. */
  sqr(this: Tensor<D>): Tensor<D> {
    return unary(Unary.sqr, this);
  }

  /** x, or 0 where x is negative. NaN stays NaN. */
  relu(this: Tensor<D>): Tensor<D> {
    return unary(Unary.relu, this);
  }

  /** The square root. */
  sqrt<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.sqrt, this);
  }

  /** 1 / x. */
  recip<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.recip, this);
  }

  /** e to the power of x. */
  exp<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.exp, this);
  }

  /** The natural logarithm. */
  log<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.log, this);
  }

  /** The sine of x radians. */
  sin<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.sin, this);
  }

  /** The cosine of x radians. */
  cos<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.cos, this);
  }

  /** The hyperbolic tangent. */
  tanh<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.tanh, this);
  }

  /** x / (1 + exp(-x)). */
  silu<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary(Unary.silu, this);
  }

  /**
   * x times the normal distribution function of x, as in PyTorch.
   *
   * @example
   * hidden.gelu({ approximate: "tanh" });
   */
  gelu<T extends DType>(this: Tensor<T>, options: GeluOptions = {}): Tensor<FloatOf<T>> {
    return gelu(this, options);
  }
}
