import { invalidArgument } from "../arguments.js";
import { addon } from "../native/addon.js";
import type { DType } from "./dtype.js";
import { computedFrom } from "./graph.js";
import { checkInteger } from "./shape.js";
import { adoptInScope, idOf, Tensor } from "./tensor.js";

function join<D extends DType>(name: "cat" | "stack", tensors: readonly Tensor<D>[], dim: number): Tensor<D> {
  if (!Array.isArray(tensors)) throw invalidArgument(`the first argument of ${name}`, "an array of tensors", tensors);
  const ids = Array.from(tensors, (part: unknown, i) => {
    if (!(part instanceof Tensor)) throw invalidArgument(`tensors[${i}]`, "a tensor", part);
    return idOf(part);
  });
  const joined = adoptInScope<D>(addon.tensorJoin(ids, checkInteger(`the dim for ${name}`, dim), name === "stack"));
  for (const part of tensors) computedFrom(part, joined);
  return joined;
}

/**
 * Joins tensors along `dim`. They must agree in dtype and in every other dim.
 *
 * @example
 * cat([zeros([2, 3]), ones([1, 3])]).shape; // [3, 3]
 */
export function cat<D extends DType>(tensors: readonly Tensor<D>[], dim = 0): Tensor<D> {
  return join("cat", tensors, dim);
}

/**
 * Joins tensors of one dtype and shape along a new dim, which is `dim` of the result.
 *
 * @example
 * stack([red, green, blue], -1).shape; // [height, width, 3]
 */
export function stack<D extends DType>(tensors: readonly Tensor<D>[], dim = 0): Tensor<D> {
  return join("stack", tensors, dim);
}
