// A file may record attributes for an ordinary tensor, which a `Tensor` has no field for. They are kept here, so that
// saving what was loaded loses nothing. Calls never look here.
import type { Tensor } from "../tensor/index.js";
import { type Attributes, type Description, retain } from "../tensor/internal.js";

const loaded = new WeakMap<Tensor, Attributes>();

/** False unless it describes an ordinary tensor. */
export function rememberIfDense({ layout, dtype, attributes, parts: [part] }: Description): boolean {
  if (layout !== "dense" || part?.tensor.dtype !== dtype) return false;
  if (attributes) loaded.set(part.tensor, attributes);
  return true;
}

/** Another object for the same view, with the same attributes and in no scope. */
export function aliasOf(tensor: Tensor): Tensor {
  const [alias, attributes] = [retain(tensor), loaded.get(tensor)];
  if (attributes) loaded.set(alias, attributes);
  return alias;
}

export function hasAttributes(tensor: Tensor): boolean {
  return loaded.has(tensor);
}

export function describeDense(tensor: Tensor): Description {
  const parts = [{ role: "data", type: "", tensor }];
  return { layout: "dense", dtype: tensor.dtype, shape: tensor.shape, attributes: loaded.get(tensor) ?? null, parts };
}
