import type { Tensor } from "../tensor/index.js";
import type { Composite } from "../tensor/internal.js";
import type { Kept } from "../values/origin.js";
import type { SharedValues } from "./shared-values.js";

/**
 * The referents are what the values of one message can refer to. Each method gives undefined for an index that is not
 * there.
 */
export interface Referents {
  tensor(index: number): Tensor | Composite<Tensor> | undefined;
  /** `isForEntering` is undefined for an object that is no context manager. */
  handle(index: number, label: string, iterability: number, isForEntering: boolean | undefined): unknown;
  function(index: number): unknown;
  kept(index: number): Kept | undefined;
  /** Gives the tensor for a mention that has an origin, where mentions with different origins are different objects. */
  savedTensor?(index: number, saved: Buffer): Tensor | undefined;
  /** These are given for a value that is decoded in portions. */
  shared?: SharedValues;
}
