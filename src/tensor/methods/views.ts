import { addon } from "../../native/addon.js";
import { parseDevice } from "../device.js";
import type { DType } from "../dtype.js";
import { checkInteger, checkShape, contiguousStrides, fitShape } from "../shape.js";
import { adoptInScope, idOf, labelOf, layoutOf, type Tensor } from "../tensor.js";
import type { SliceRange } from "../views.js";
import * as views from "../views.js";

function toView<D extends DType>(base: Tensor<D>, { shape, strides, offset }: views.View): Tensor<D> {
  return adoptInScope(addon.tensorView(idOf(base), shape, strides, offset));
}

/** The methods of `Tensor` that show the same memory another way. */
export abstract class ViewMethods<D extends DType> {
  /**
   * The same elements in another shape, of which one dim may be -1. A view where strides can express it, as they
   * always can for a contiguous tensor, and otherwise a counted copy.
   *
   * @example
   * zeros([8, 4, 4]).reshape([8, -1]).shape; // [8, 16]
   */
  reshape(this: Tensor<D>, shape: readonly number[]): Tensor<D> {
    const dims = fitShape(shape, this.size, () => labelOf(this));
    const view = views.restride(layoutOf(this), dims);
    if (view) return toView(this, view);
    const copy = addon.tensorCopy(idOf(this), parseDevice(this.device));
    try {
      return adoptInScope(addon.tensorView(copy, dims, contiguousStrides(dims), 0));
    } finally {
      addon.tensorRelease(copy);
    }
  }

  /** Joins the dims from `startDim` to `endDim`, both included. It copies only where `reshape` would. */
  flatten(this: Tensor<D>, startDim = 0, endDim = -1): Tensor<D> {
    return this.reshape(views.flattenedShape(layoutOf(this), startDim, endDim));
  }

  /** Joins `dim` and all dims after it. */
  flattenFrom(this: Tensor<D>, dim: number): Tensor<D> {
    return this.flatten(checkInteger("the dim for flattenFrom", dim), -1);
  }

  /** Joins `dim` and all dims before it. */
  flattenTo(this: Tensor<D>, dim: number): Tensor<D> {
    return this.flatten(0, checkInteger("the dim for flattenTo", dim));
  }

  /** Joins all dims into one. */
  flattenAll(this: Tensor<D>): Tensor<D> {
    return this.flatten();
  }

  /** A view that repeats dims of length 1, and adds dims on the left, by NumPy's rules. */
  broadcastTo(this: Tensor<D>, shape: readonly number[]): Tensor<D> {
    return toView(this, views.broadcastTo(layoutOf(this), shape));
  }

  /**
   * A view that repeats the tensor along new leading dims.
   *
   * @example
   * zeros([3]).broadcastLeft([4, 2]).shape; // [4, 2, 3]
   */
  broadcastLeft(this: Tensor<D>, dims: readonly number[]): Tensor<D> {
    return this.broadcastTo([...checkShape(dims), ...layoutOf(this).shape]);
  }

  /** A view without `dim`, which must have length 1. By default, without any dim of length 1. */
  squeeze(this: Tensor<D>, dim?: number): Tensor<D> {
    return toView(this, views.squeeze(layoutOf(this), dim));
  }

  /** A view with a new dim of length 1 at `dim`. */
  unsqueeze(this: Tensor<D>, dim: number): Tensor<D> {
    return toView(this, views.unsqueeze(layoutOf(this), dim));
  }

  /**
   * A view of one position in each leading dim.
   *
   * @example
   * matrix.get(-1); // the last row
   * matrix.get(0, 2).item();
   */
  get(this: Tensor<D>, ...indices: number[]): Tensor<D> {
    return toView(this, views.get(layoutOf(this), indices));
  }

  /** A view of `length` positions of `dim`, from `start`. They must all exist. */
  narrow(this: Tensor<D>, dim: number, start: number, length: number): Tensor<D> {
    return toView(this, views.narrow(layoutOf(this), dim, start, length));
  }

  /**
   * A view by Python's slicing rules, with one argument for each leading dim.
   *
   * @example
   * x.slice([1, 3]); // x[1:3]
   * x.slice(null, 0); // x[:, 0]
   * x.slice([1], [null, null, -1]); // x[1:, ::-1]
   */
  slice(this: Tensor<D>, ...ranges: SliceRange[]): Tensor<D> {
    return toView(this, views.slice(layoutOf(this), ranges));
  }

  /** A view with two dims swapped. */
  transpose(this: Tensor<D>, dim0: number, dim1: number): Tensor<D> {
    return toView(this, views.transpose("transpose", layoutOf(this), dim0, dim1));
  }

  /** A view with the last two dims swapped. */
  t(this: Tensor<D>): Tensor<D> {
    return toView(this, views.transpose("t", layoutOf(this), -2, -1));
  }

  /** A view whose dim `i` is this tensor's dim `dims[i]`. */
  permute(this: Tensor<D>, dims: readonly number[]): Tensor<D> {
    return toView(this, views.permute(layoutOf(this), dims));
  }
}
