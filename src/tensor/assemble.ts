import type { Composite, Description } from "./composite.js";
import { QUANTIZED, toQuantized } from "./quantized.js";
import { toRaw } from "./raw.js";
import { isSparseLayout, toSparse } from "./sparse.js";

/** Takes over the parts of a description that has been checked. */
export function assemble(description: Description): Composite {
  if (description.layout === QUANTIZED) return toQuantized(description);
  return isSparseLayout(description.layout) ? toSparse(description) : toRaw(description);
}
