import { QUANTIZED } from "./block-types.js";
import type { Composite } from "./composite.js";
import { toRaw } from "./raw.js";
import { isSparseLayout, toSparse } from "./sparse.js";
import { type Description, type Tensor, toQuantized } from "./tensor.js";

/** Takes over the parts of a description that has been checked. */
export function assemble(description: Description): Composite<Tensor> {
  if (description.layout === QUANTIZED) return toQuantized(description);
  return isSparseLayout(description.layout) ? toSparse(description) : toRaw(description);
}
