import { checkJobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import { decodeData } from "./decode.js";
import { packSaveOptions, type SaveOptions, toPath } from "./options.js";
import { openIndex } from "./read.js";
import { type CheckpointSource, checkSource, type SourceOptions } from "./sources/source.js";

export interface ConvertOptions extends SaveOptions, SourceOptions {
  /** A float dtype, for the floats that are not quantized. Integers and booleans are never cast. */
  dtype?: string | undefined;
  /** A block type such as `"q4_k"`, for floats that have two dims or more and rows of whole blocks. */
  quantize?: string | undefined;
  /** Decodes quantized tensors: to `quantize` where that applies, else to `dtype` or float32. */
  dequantize?: boolean | undefined;
  /** Lets a value that `dtype` cannot hold become infinite or NaN, with a note. */
  allowOverflow?: boolean | undefined;
  /** Patterns for the tensors to keep. */
  include?: string | readonly string[] | undefined;
  /** Patterns for the tensors to leave out. */
  exclude?: string | readonly string[] | undefined;
  /** `false` drops the attributes and metadata that the target has no place for, with a note. */
  strict?: boolean | undefined;
  /** `false` refuses to replace or remove a file. */
  overwrite?: boolean | undefined;
}

/** Something that was dropped, changed or left alone. */
export interface ConvertNote {
  code: string;
  message: string;
  /** All the tensors, keys or files that it is about. The message has the first few. */
  names: string[];
}

/** Tied tensors count once, except in `excluded`. */
export interface ConvertReport {
  format: string;
  tensors: number;
  /** Of the tensors that were written, before any compression. */
  bytes: number;
  cast: number;
  quantized: number;
  dequantized: number;
  excluded: number;
  notes: ConvertNote[];
}

const OPTIONS = [
  "dtype",
  "quantize",
  "dequantize",
  "allowOverflow",
  "include",
  "exclude",
  "strict",
  "overwrite",
] as const;

/**
 * Streams anything that `open` opens into another checkpoint, verifying as it goes, and keeps its metadata.
 *
 * @example
 * await convert("models/gpt2", "gpt2.zt", { compress: 3 });
 * const { notes } = await convert("run.pt", "weights.safetensors", { dtype: "bfloat16", exclude: "optimizer" });
 */
export async function convert(
  from: CheckpointSource,
  to: string | URL,
  options: ConvertOptions = {},
): Promise<ConvertReport> {
  const source = checkSource(from, options, "from");
  const target = toPath(to, "to");
  const settings = packSaveOptions(options, OPTIONS, ["headers"]);
  checkJobOptions(options);
  const { index } = await openIndex(source, false, options.signal);
  try {
    return decodeData(await runJob(() => addon.checkpointConvert(index, target, settings), options), "report");
  } finally {
    // A job that cannot start has freed the index here.
    await runJob(() => addon.indexCloseOnThread(index), {}).catch(() => {});
  }
}
