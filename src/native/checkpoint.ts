import type { TensorId } from "./ids.js";
import type { JobId } from "./jobs.js";
import type { FileBox } from "./suppliers.js";

declare const brand: unique symbol;
/** These are freed by the collector, unless a function has emptied them. */
export type IndexBox = { readonly [brand]: "index" };
export type WriterBox = { readonly [brand]: "writer" };
export type SaveStreamBox = { readonly [brand]: "saveStream" };
export type TensorsBox = { readonly [brand]: "tensors" };

/**
 * A table of items. `ids` has a tensor for each slot, or 0 where the item is described, and then the parts.
 * `descriptions` is a packed list of the number of slots, and then for each sparse or raw item a list of its slot,
 * layout, dtype, shape and attributes, and each part's role, type and position among the parts.
 */
export type Items = [ids: Float64Array, descriptions: Buffer];

export type SaveArguments = [root: Buffer, ...items: Items, options: Buffer];

/** A save that has been checked, and gives its `size` bytes as they are read. */
export interface SaveStream {
  box: SaveStreamBox;
  size: number;
}

/** One of the files that an index has open. The times are nanoseconds since 1970. */
export interface OpenedFile {
  path: string;
  inode: bigint;
  size: bigint;
  /** When the bytes were last written. A program can set this time. */
  modified: bigint;
  /** When the bytes, a name or the mode last changed. No program can set this time. */
  changed: bigint;
  /** Some process is known to have the file open for writing. */
  hasWriter: boolean;
}

/** A packed value, unless it is too large to decode in one turn of the event loop. */
export type Portions = Buffer | ContainerInPortions;

export interface ContainerInPortions {
  tag: number;
  /** What follows the tag on the wire. A buffer here is a packed list of several children, and a container is one child. */
  portions: Portions[];
}

export interface Loaded {
  value: Portions;
  /** A list of descriptions as above. Their slots and parts, like the value's tensors, are positions in `tensors`. */
  descriptions: Portions;
  tensors: TensorsBox;
  count: number;
}

/** A list of metadata that skipped the codec. Each buffer is all of its memory, in this machine's byte order. */
export type PackedList =
  | { key: string; dtype: NumberType | "bool"; numbers: Buffer }
  /** The strings in one, the uint32 offset at which each ends, and those that are not UTF-8, which are empty there. */
  | { key: string; text: string; ends: Buffer; binary: { position: number; bytes: Buffer }[] };

export type NumberType = `${"int" | "uint"}${8 | 16 | 32 | 64}` | "float32" | "float64";

/**
 * What a read gives: snapshots, mappings of the file where those can be had, or shared memory. With `deferred` a large
 * raw tensor has no memory: only its views may be taken, and passed to `tensorFetch`.
 */
export type ReadMode = "snapshot" | "mapped" | "shared" | "deferred";

/** Each buffer is a packed value in the bridge's encoding. A job takes its own references to what it is given. */
export interface CheckpointAddon {
  /** Both are for a table of one item. */
  itemCheck(...item: Items): void;
  itemToDense(...item: Items): TensorId;

  /**
   * The header is a dict of format, version, devices, metadata and its types. The last two and the names are empty
   * unless asked for. The metadata has null in the place of each of `lists`.
   */
  indexOpen(
    source: string | FileBox,
    withContents: boolean,
  ): JobId<{ index: IndexBox; header: Portions; names: Portions; lists: PackedList[] }>;
  /** Gives the position of a name, or -1. */
  indexFind(index: IndexBox, name: string): number;
  indexDescribe(index: IndexBox, position: number): Buffer;
  /**
   * The tensors of `wanted` are positions in the index, and null stands for a dict of all its names. `placement` is a
   * device, or a dict of them by saved device.
   */
  indexRead(index: IndexBox, wanted: Buffer, verify: boolean, mode: ReadMode, placement: Buffer): JobId<Loaded>;
  /** Also closes the index. */
  indexReadAll(index: IndexBox, verify: boolean, mode: ReadMode, placement: Buffer): JobId<Loaded>;
  indexVerify(index: IndexBox): JobId<{ checked: number; unchecked: number }>;
  /** Both are for an index of a path. The file that the path led to comes first, and then those that have tensors. */
  indexFiles(index: IndexBox): JobId<{ files: [OpenedFile, ...OpenedFile[]]; hasChecksums: boolean }>;
  /** A hash of the contents. */
  indexFingerprint(index: IndexBox): JobId<string>;
  indexClose(index: IndexBox): void;
  indexCloseOnThread(index: IndexBox): JobId<void>;
  /** Enters the next `count` tensors in the table, and gives the first of their consecutive ids. */
  loadedTake(tensors: TensorsBox, count: number): TensorId;
  /** Frees up to `count` of those that are left. */
  loadedDrop(tensors: TensorsBox, count: number): void;
  /** Reads a view of a deferred tensor. Any other tensor gives a view of itself. */
  tensorFetch(id: TensorId): TensorId;

  checkpointSave(path: string, ...contents: SaveArguments): JobId<void>;
  /** `name` stands for the path in messages, and its extension may tell the format. */
  saveStreamOpen(name: string, ...contents: SaveArguments): JobId<SaveStream>;
  /** Fills `out`. The read that takes the last byte fails unless the whole save has succeeded. */
  saveStreamRead(stream: SaveStreamBox, out: Buffer): JobId<void>;
  saveStreamClose(stream: SaveStreamBox): JobId<void>;
  /** Gives the names that the options of a conversion leave, before it renames them. */
  checkpointNamesToRename(from: IndexBox, options: Buffer): JobId<Buffer>;
  /** Gives the report. */
  checkpointConvert(from: IndexBox | string, to: string, options: Buffer): JobId<Buffer>;

  /** One writer's jobs run in the order that they were started. */
  writerCreate(path: string, options: Buffer): JobId<WriterBox>;
  writerAdd(writer: WriterBox, name: string, ...rest: [...Items, encoding: Buffer]): JobId<void>;
  writerEnd(writer: WriterBox, commit: boolean): JobId<void>;
}
