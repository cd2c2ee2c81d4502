// The two kinds of thing that Python returns, apart from containers. Nothing here exists at run time.
import type { QuantizedTensor, RawTensor, SparseTensor, Tensor } from "../../tensor/index.js";
import type { PythonObject } from "../../values/python-object.js";
import type { PythonValue } from "../../values/python-value.js";

declare const handleBrand: unique symbol;

/** An object that stays in Python until it is released. */
export interface Handle extends Disposable {
  readonly [handleBrand]: true;
}

type Scalar = null | undefined | void | boolean | number | bigint | string | Buffer | Date | PythonValue;

/** What crosses by value, and has no handle inside it. */
export type Data = Scalar | Tensor | SparseTensor | QuantizedTensor | RawTensor | PythonObject;
