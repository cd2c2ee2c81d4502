// The public part. What the bridge needs besides is in internal.ts.
export { empty, fromDLPack, ones, tensor, zeros } from "./create.js";
export type { CreateOptions, TensorData, TensorOptions } from "./create.js";
export type { Device } from "./device.js";
export type { Complex, DataOf, DType, ElementOf, Nested } from "./dtype.js";
export {
  type QuantizedDType,
  type QuantizedParts,
  QuantizedTensor,
  quantizedTensor,
  type QuantizeType,
} from "./quantized.js";
export { cat, stack } from "./join.js";
export type { ReduceOptions, TopkOptions } from "./methods/reductions.js";
export { rand, randn, type RandomOptions } from "./random.js";
export { type RawParts, RawTensor, rawTensor } from "./raw.js";
export { dispose, keep, scope } from "./scope.js";
export { type CooParts, type CsrParts, sparseCoo, sparseCsr, type SparseLayout, SparseTensor } from "./sparse.js";
export { stats } from "./stats.js";
export type { MemoryStats } from "../native/memory.js";
export { type DLPackCapsule, Tensor } from "./tensor.js";
export type { SliceRange } from "./views.js";
