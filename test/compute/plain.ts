import { Tensor, tensor } from "../../src/tensor/index.js";

/** Replaces each tensor, at any depth of arrays, with a copy that Node can send to another process. */
export function toPlain(value) {
  if (Array.isArray(value)) return value.map(toPlain);
  if (!(value instanceof Tensor)) return value;
  return { dtype: value.dtype, shape: value.shape, tensorData: value.contiguous().data.slice() };
}

export function fromPlain(value) {
  if (Array.isArray(value)) return value.map(fromPlain);
  return value?.tensorData ? tensor(value.tensorData, { dtype: value.dtype, shape: value.shape }) : value;
}
