import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { checkOptions, describe } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { JOB_OPTIONS, type JobOptions } from "../job.js";
import { toError } from "../native/addon.js";
import { nodeFs, nodeOs } from "../on-use.js";
import { type Attributes, checkAttributes } from "../tensor/internal.js";
import { pack } from "../values/msgpack.js";
import { Tag } from "../protocol.js";
import type { Wire } from "../values/tags.js";
import { DataEncoder } from "./encode.js";
import { encodeMetadata } from "./metadata.js";
import { nameOfUrl } from "./sources/url-names.js";

/** How tensors are stored. A format refuses what it cannot do. */
export interface EncodingOptions {
  /** `true`, or a zstd level. */
  compress?: boolean | number | undefined;
  /** Groups the elements' bytes by position before compressing. */
  shuffle?: boolean | undefined;
  /** Splits each tensor into pieces of this many bytes, which decode in parallel. */
  chunkSize?: number | undefined;
}

export interface SaveOptions extends EncodingOptions, JobOptions {
  /** By default, the path's extension says. */
  format?: "safetensors" | "ztensor" | "mega" | "gguf" | "pytorch" | "npy" | "npz" | undefined;
  version?: string | number | undefined;
  /** A typed array or a `typedNumber` chooses the type that GGUF or MEGA stores. */
  metadata?: Attributes | undefined;
  /** An algorithm's name. `true` is `"sha256"`, and `false` stores none. By default, the format's usual one. */
  checksum?: string | boolean | undefined;
  alignment?: number | undefined;
  /** Bytes, or text such as `"5GB"`. */
  maxShardSize?: number | string | undefined;
  /** `false` does not wait for the disk. The file is still replaced in one step. */
  sync?: boolean | undefined;
  /**
   * What a PyTorch file gets for a Python object that is not known to be harmless, which by default is refused. `"keep"`
   * writes the object, so that loading the file runs its code. `"data"` writes a plain dict.
   */
  objects?: "keep" | "data" | undefined;
}

export const ENCODING_OPTIONS = ["compress", "shuffle", "chunkSize"] as const;
const FILE_OPTIONS = ["format", "version", "checksum", "alignment", "maxShardSize", "sync", "objects"] as const;
const SAVE_OPTIONS = [...FILE_OPTIONS, ...ENCODING_OPTIONS];

/** The system's own message would show the credentials of a URL that was given as a string. */
function refuseUrlText(text: string): void {
  const scheme = /^[a-z][a-z\d+]+:(?=\/\/)/i.exec(text)?.[0];
  if (scheme === undefined || nodeFs().existsSync(scheme)) return;
  const advice =
    "A string is always a path. To read from an http(s) server, pass new URL(text), and to save to one, a stream.";
  throw toError("ERR_FILE", `There is no path ${nameOfUrl(text)}. ${advice}`, nodeOs().constants.errno.ENOENT);
}

/** Absolute, because the working directory may change before a job runs. `advice` ends the error. */
export function toPath(path: unknown, name = "path", advice = ""): string {
  let text = path;
  try {
    if (path instanceof URL || (typeof path === "string" && path.startsWith("file://"))) text = fileURLToPath(path);
  } catch {
    text = undefined;
  }
  if (typeof text !== "string" || text === "" || text.includes("\0") || !text.isWellFormed()) {
    // An object, such as a Request or another library's URL, may hold credentials.
    const isOpaque = typeof path === "object" && path !== null && !(path instanceof URL);
    const got = isOpaque ? `an object of the class ${path.constructor?.name ?? "Object"}` : describe(path);
    throw new TensorspanError(
      "ERR_INVALID_ARGUMENT",
      `Expected ${name} to be a path or a file URL, but got ${got}. ${advice}`.trimEnd(),
    );
  }
  refuseUrlText(text);
  // Not resolve(), which would drop a symbolic link that comes before "..".
  return isAbsolute(text) ? text : `${process.cwd().replace(/\/$/, "")}/${text}`;
}

/** The core checks the values, and names the options as Python does. */
export function packOptions<T>(options: T, names: readonly (keyof T & string)[], others: Wire[] = []): Buffer {
  const dict: Wire[] = [Tag.dict, ...others];
  for (const name of names) {
    if (options[name] === undefined) continue;
    const key = name.replaceAll(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    dict.push(key, new DataEncoder().encode(options[name], name));
  }
  return pack(dict);
}

/** `more` names the options that `T` adds for the core, and `others` those that the caller reads. */
export function packSaveOptions<T extends SaveOptions>(
  options: T,
  more: readonly (keyof T & string)[] = [],
  others: readonly (keyof T & string)[] = [],
): Buffer {
  const names = [...SAVE_OPTIONS, ...more];
  checkOptions("options", options, [...names, ...others, "metadata", ...JOB_OPTIONS]);
  checkAttributes("metadata", options.metadata);
  return packOptions(options, names, options.metadata ? encodeMetadata(options.metadata) : []);
}
