import { invalidArgument } from "../arguments.js";
import { checkJobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import { decodeData } from "./decode.js";
import { packSaveOptions, type SaveOptions } from "./options.js";
import { openIndex } from "./read.js";
import { type Rename, toRenaming } from "./rename.js";
import { type CheckpointSource, checkSource, type SourceOptions } from "./sources/source.js";
import { toTargetPath } from "./targets.js";

export interface ConvertOptions extends SaveOptions, SourceOptions {
  /** A float dtype, for the floats that are not quantized. Integers and booleans are never cast. */
  dtype?: string | undefined;
  /** A block type such as `"q4_k"`, for floats that have two dims or more and rows of whole blocks. */
  quantize?: string | undefined;
  /** Decodes quantized tensors: to `quantize` where that applies, else to `dtype` or float32. */
  dequantize?: boolean | undefined;
  /** Lets a value that `dtype` cannot hold become infinite or NaN, with a note. */
  allowOverflow?: boolean | undefined;
  /** The dotted path of the part to convert, with `""` for the whole. A module in it gives its `state_dict()`. */
  root?: string | undefined;
  /** New names, as in `{ "model.": "" }`. It sees the names that `root`, `include` and `exclude` leave. */
  rename?: Rename | undefined;
  /** Stores a tied tensor under each of its names, so that other libraries see them all. */
  untie?: boolean | undefined;
  /** Patterns for the tensors to keep. Optimizer state is cast only if these select it. */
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
  "root",
  "rename",
  "untie",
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
 * await convert("last.ckpt", "model.safetensors", { root: "state_dict", rename: { "model.": "" }, untie: true });
 */
export async function convert(
  from: CheckpointSource,
  to: string | URL,
  options: ConvertOptions = {},
): Promise<ConvertReport> {
  if (typeof options !== "object" || options === null) throw invalidArgument("options", "an object", options);
  const source = checkSource(from, options, "from");
  const target = toTargetPath(to, "to");
  const { rules, newNames } = toRenaming(options.rename);
  const given = { ...options, rename: rules };
  let settings = packSaveOptions(given, OPTIONS, ["headers"]);
  checkJobOptions(options);
  // A path may be that of a pipeline, which is no one checkpoint to open.
  if (typeof source === "string" && !newNames)
    return decodeData(await runJob(() => addon.checkpointConvert(source, target, settings), options), "report");
  const { index } = await openIndex(source, false, options.signal);
  try {
    if (newNames) {
      const listing = runJob(() => addon.checkpointNamesToRename(index, settings), { signal: options.signal });
      const renamed = { ...given, newNames: newNames(decodeData(await listing, "names")) };
      settings = packSaveOptions(renamed, [...OPTIONS, "newNames"], ["headers"]);
    }
    return decodeData(await runJob(() => addon.checkpointConvert(index, target, settings), options), "report");
  } finally {
    // A job that cannot start has freed the index here.
    await runJob(() => addon.indexCloseOnThread(index), {}).catch(() => {});
  }
}
