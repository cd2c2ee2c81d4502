import { checkOptions, describe, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { JOB_OPTIONS, type JobOptions, runJob } from "../job.js";
import { DISPLAY, type MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import type { IndexBox, ReadMode } from "../native/checkpoint.js";
import type { QuantizedTensor, RawTensor, SparseTensor, Tensor } from "../tensor/index.js";
import { type Attributes, currentScope } from "../tensor/internal.js";
import { pack } from "../values/msgpack.js";
import { Tag } from "../protocol.js";
import type { Wire } from "../values/tags.js";
import { decodeData, decodeLoaded } from "./decode.js";
import { packPlacement } from "./devices.js";
import { checkLoadOptions, type Header, type LoadOptions, openIndex, toReadMode } from "./read.js";
import { type CheckpointSource, checkSource, type SourceOptions } from "./sources/source.js";
import { runSteps } from "./steps.js";
import type { TextArray } from "./text-arrays.js";

export type AnyTensor = Tensor | SparseTensor | QuantizedTensor | RawTensor;

export interface OpenOptions extends SourceOptions {
  /** The default for `get` and `getMany`. */
  mmap?: boolean | undefined;
}

interface Stored {
  /** `"raw"`, `"zstd"`, `"shuffle+zstd"` and so on. */
  encoding: string;
  offset: number;
  storedSize: number;
  /** Such as `"crc32:1a2b3c4d"`. */
  checksum: string | null;
}

export interface PartInfo extends Stored {
  role: string;
  dtype: string;
  /** Null where only decoding tells. */
  shape: number[] | null;
}

/** Of a tensor with several parts, `storedSize` is the total, and the rest of `Stored` describes the first. */
export interface TensorInfo extends Stored {
  name: string;
  shape: number[];
  dtype: string | null;
  layout: string;
  /** Where it was when it was saved. */
  device: string;
  /** The file or shard that has it. */
  file: string | null;
  attributes: Attributes;
  /** The name that this one is tied to. */
  aliasOf: string | null;
  parts: PartInfo[];
}

type FromCore<T> = Omit<T, "storedSize" | "aliasOf" | "parts"> & { stored_size: number };
type EntryFromCore = FromCore<TensorInfo> & { alias_of: string | null; parts: FromCore<PartInfo>[] };

/** Freeing a larger index would hold up the event loop. */
const MOST_NAMES_CLOSED_AT_ONCE = 10_000;

const constructing = Symbol("constructing");
let construct: (path: string, index: IndexBox, header: Header, mode: ReadMode) => Checkpoint;
/** For the rest of this package only. */
export let indexOf: (checkpoint: Checkpoint) => IndexBox;

/** A checkpoint whose index has been read, and whose tensors are read when asked for. Make one with `open`. */
export class Checkpoint implements Disposable {
  /** Absolute. For a URL it has no credentials or query, and for any other source it is only a name. */
  readonly path: string;
  readonly format: string;
  /** Null for a format that has no versions. */
  readonly version: string | null;
  readonly metadata: Record<string, unknown>;
  readonly names: readonly string[];
  readonly #mode: ReadMode;
  #index: IndexBox | undefined;

  static {
    construct = (...fields) => new Checkpoint(constructing, ...fields);
    indexOf = (checkpoint) => checkpoint.#open();
  }

  private constructor(token: symbol, path: string, index: IndexBox, header: Header, mode: ReadMode) {
    if (token !== constructing) throw new TensorspanError("ERR_INVALID_ARGUMENT", "Make a Checkpoint with open().");
    this.path = path;
    this.format = header.format;
    this.version = header.version;
    this.metadata = header.metadata;
    this.names = Object.freeze(header.names);
    this.#mode = mode;
    this.#index = index;
  }

  /** What the index says of one tensor. */
  info(name: string): TensorInfo {
    const packed = addon.indexDescribe(this.#open(), this.#find(name));
    const { stored_size, alias_of, parts, ...rest } = decodeData<EntryFromCore>(packed, "info");
    return {
      ...rest,
      storedSize: stored_size,
      aliasOf: alias_of,
      parts: parts.map(({ stored_size: storedSize, ...part }) => ({ ...part, storedSize })),
    };
  }

  /** A new tensor, which outlives `close()` and shares no write with any other. */
  async get<T extends AnyTensor | TextArray = Tensor>(name: string, options: LoadOptions = {}): Promise<T> {
    return this.#read([Tag.tensor, this.#find(name)], [name], options);
  }

  /** Reads in parallel, and gives an object with the names as its keys. By default, all of them. */
  async getMany<T extends AnyTensor | TextArray = Tensor>(
    names: Iterable<string> = this.names,
    options: LoadOptions = {},
  ): Promise<Record<string, T>> {
    if (typeof names !== "object" || typeof names?.[Symbol.iterator] !== "function") {
      throw invalidArgument("names", "an array of names", names);
    }
    if (names === this.names) return this.#read(null, this.names, options);
    const distinct = [...new Set(names)];
    const dict: Wire[] = [Tag.dict];
    for (const name of distinct) dict.push(name, [Tag.tensor, this.#find(name)]);
    return this.#read(dict, distinct, options);
  }

  /** Decodes and checks all of it in bounded memory. Counts the tensors that had checksums, and those that had none. */
  async verify(options: JobOptions = {}): Promise<{ checked: number; unchecked: number }> {
    checkOptions("options", options, JOB_OPTIONS);
    return runJob(
      () => addon.indexVerify(this.#open()),
      options,
      (counts) => counts,
    );
  }

  /** Reads that have begun still finish. Safe to repeat. */
  close(): void {
    const index = this.#index;
    if (!index) return;
    this.#index = undefined;
    if (this.names.length <= MOST_NAMES_CLOSED_AT_ONCE) return addon.indexClose(index);
    // A job that cannot start has freed the index here.
    runJob(() => addon.indexCloseOnThread(index), {}).catch(() => {});
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal */
  [DISPLAY](): MimeBundle {
    if (!this.#index) return addon.displayNotice("Checkpoint", this.path, "closed");
    return addon.displayIndex(this.#index);
  }

  #open(): IndexBox {
    if (!this.#index) throw new TensorspanError("ERR_DISPOSED", `The checkpoint ${this.path} has been closed.`);
    return this.#index;
  }

  #find(name: string): number {
    const position = typeof name === "string" && name.isWellFormed() ? addon.indexFind(this.#open(), name) : -1;
    if (position >= 0) return position;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `${this.path} has no tensor named ${describe(name)}.`);
  }

  #read<T>(wanted: Wire, names: readonly string[], options: LoadOptions): Promise<T> {
    const flags = checkLoadOptions(options, false, this.#mode);
    const placement = packPlacement(options, () => new Set(names.map((name) => this.info(name).device)));
    const scope = currentScope();
    return runJob(
      () => addon.indexRead(this.#open(), pack(wanted), ...flags, placement),
      options,
      (loaded) => runSteps(decodeLoaded<T>(loaded, scope), options.signal),
    );
  }
}

/**
 * Reads the index of a file, a shard index, a model's folder, a URL, bytes or a stream, and none of its tensors.
 *
 * @example
 * using checkpoint = await open("model.safetensors");
 * using embeddings = await checkpoint.get("wte.weight");
 */
export async function open(source: CheckpointSource, options: OpenOptions = {}): Promise<Checkpoint> {
  checkOptions("options", options, ["mmap", "headers", "signal"]);
  return openInMode(source, toReadMode(options.mmap), options);
}

/** For the rest of this package only. */
export async function openInMode(
  source: CheckpointSource,
  mode: ReadMode,
  options: SourceOptions,
): Promise<Checkpoint> {
  const { index, header, name } = await openIndex(checkSource(source, options), true, options.signal);
  return construct(name, index, header, mode);
}
