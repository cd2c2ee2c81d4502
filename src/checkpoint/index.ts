export type { JobOptions } from "../job.js";
export type { Progress } from "../native/jobs.js";
export { type AnyTensor, Checkpoint, open, type OpenOptions, type PartInfo, type TensorInfo } from "./checkpoint.js";
export { convert, type ConvertNote, type ConvertOptions, type ConvertReport } from "./convert.js";
export { type TypedNumber, typedNumber } from "./metadata.js";
export type { SaveOptions } from "./options.js";
export { load, type LoadOptions } from "./read.js";
export { save } from "./write.js";
export { type AddOptions, type CheckpointWriter, createWriter } from "./writer.js";
