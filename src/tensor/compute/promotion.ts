import type { DType, PartByDType } from "../dtype.js";

// These types say what can be known of a result's dtype before the program runs. The core has the rules.

type Integer = Extract<DType, `${"u" | ""}int${string}`>;
type Inexact = Exclude<DType, Integer | "bool">;
type Value = "number" | "bigint" | "boolean" | "float";

/** The dtype of a function such as `exp`. */
export type FloatOf<D extends DType> = D extends Inexact ? D : "float32";

/** The dtype of `abs`. */
export type RealOf<D extends DType> = D extends keyof PartByDType ? PartByDType[D] : D;

type KindOf<O> = O extends { dtype: infer D extends DType }
  ? D
  : O extends number
    ? "number"
    : O extends bigint
      ? "bigint"
      : O extends boolean
        ? "boolean"
        : "float";

type Whole<A, B> = A extends Integer
  ? B extends A | "bool" | Value
    ? A
    : Integer
  : B extends Integer
    ? B
    : [A | B] extends ["bool" | "boolean"]
      ? "bool"
      : "int64";

type Common<A, B> = A extends Inexact
  ? B extends Exclude<Inexact, A>
    ? Inexact
    : A
  : B extends Inexact
    ? B
    : "float" extends A | B
      ? "float32"
      : Whole<A, B> | ("number" extends A | B ? "float32" : never);

/** The dtype that two operands are brought to. */
export type Promoted<A, B> = Extract<Common<KindOf<A>, KindOf<B>>, DType>;

/** The dtype of `div`. */
export type Quotient<A, B> = FloatOf<Promoted<A, B>>;
