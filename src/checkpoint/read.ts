import { checkFlag, checkOptions } from "../arguments.js";
import { checkJobOptions, JOB_OPTIONS, type JobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import type { IndexBox, ReadMode } from "../native/checkpoint.js";
import type { FileBox } from "../native/suppliers.js";
import type { Tensor } from "../tensor/index.js";
import { collectBuffersIfDue, currentScope, type Scope } from "../tensor/internal.js";
import { decodeLoaded } from "./decode.js";
import { checkDeviceOptions, DEVICE_OPTIONS, type DeviceOptions, packPlacement } from "./devices.js";
import { completeMetadata } from "./metadata.js";
import { decodePortions } from "./portions.js";
import { type CheckpointSource, checkSource, type SourceOptions, type Supplied } from "./sources/source.js";
import { runSteps } from "./steps.js";

export interface LoadOptions extends DeviceOptions, JobOptions, SourceOptions {
  /** Checks the stored checksums. By default `load` does, and `get` does not. */
  verify?: boolean | undefined;
  /**
   * By default the data is read, and a write to a tensor stays with whoever made it. `true` maps the file instead, which
   * must then not be changed in place. `false` reads into shared memory, where workers see each other's writes.
   */
  mmap?: boolean | undefined;
}

export interface Header {
  format: string;
  version: string | null;
  devices: string[];
  names: string[];
  metadata: Record<string, unknown>;
}

export const LOAD_OPTIONS = ["verify", "mmap", ...DEVICE_OPTIONS, ...JOB_OPTIONS];

export function toReadMode(mmap: unknown, fallback: ReadMode = "snapshot"): ReadMode {
  if (mmap === undefined) return fallback;
  return checkFlag("mmap", mmap, false) ? "mapped" : "shared";
}

/** The `verify` and the mode that the options come to. */
export function checkLoadOptions(options: LoadOptions, verify: boolean, mode?: ReadMode): [boolean, ReadMode] {
  checkOptions("options", options, [...LOAD_OPTIONS, "headers"]);
  checkDeviceOptions(options);
  checkJobOptions(options);
  return [checkFlag("verify", options.verify, verify), toReadMode(options.mmap, mode)];
}

function readIndex(
  source: string | FileBox,
  withContents: boolean,
  signal: AbortSignal | undefined,
): Promise<{ index: IndexBox; header: Header }> {
  return runJob(
    () => addon.indexOpen(source, withContents),
    { signal },
    async ({ index, header: portions, names, lists }) => {
      try {
        const header = await runSteps(decodePortions<Header & { types: unknown[] }>(portions, "header"), signal);
        header.names = await runSteps(decodePortions<string[]>(names, "names"), signal);
        completeMetadata(header.metadata, lists, header.types);
        return { index, header };
      } catch (error) {
        addon.indexClose(index);
        throw error;
      }
    },
  );
}

/** Takes what `checkSource` gives. `name` is the path, or what stands for it in messages. */
export async function openIndex(
  source: string | Supplied,
  withContents: boolean,
  signal: AbortSignal | undefined,
): Promise<{ index: IndexBox; header: Header; name: string }> {
  const { file, name, onIndex } =
    typeof source === "string"
      ? { file: source, name: source, onIndex: undefined }
      : await (await import("./sources/supply.js")).supply(source, signal);
  const opened = await readIndex(file, withContents, signal);
  onIndex?.();
  return { ...opened, name };
}

/**
 * What a file, a shard index, a model's folder, a URL, bytes or a stream holds, with its nesting. The format is told
 * by content. The result does not depend on the file afterwards. `T` is your word for what was saved, and is not checked.
 *
 * @example
 * const weights = await load("model.safetensors");
 * weights["lm_head.weight"].shape;
 * const onGpu = await load("model.safetensors", { device: "cuda:0" });
 * const served = await load(new URL("https://example.com/model.safetensors"), { headers: { authorization } });
 */
export async function load<T = Record<string, Tensor>>(
  source: CheckpointSource,
  options: LoadOptions = {},
): Promise<T> {
  const flags = checkLoadOptions(options, true);
  const scope = currentScope();
  const opening = openIndex(checkSource(source, options), false, options.signal);
  // The pages of an earlier load can then be reused.
  collectBuffersIfDue();
  const { index, header } = await opening;
  return readAll<T>(index, header, flags, options, scope);
}

/** Reads the whole of an index into `scope`, and closes the index whatever happens. */
export async function readAll<T>(
  index: IndexBox,
  header: Header,
  flags: [boolean, ReadMode],
  options: LoadOptions,
  scope: Scope | undefined,
): Promise<T> {
  let placement: Buffer;
  try {
    placement = packPlacement(options, () => header.devices);
    options.signal?.throwIfAborted();
  } catch (error) {
    addon.indexClose(index);
    throw error;
  }
  return runJob(
    () => addon.indexReadAll(index, ...flags, placement),
    options,
    (loaded) => runSteps(decodeLoaded<T>(loaded, scope), options.signal),
  );
}
