import type { TensorId } from "./ids.js";
import type { JobId } from "./jobs.js";

declare const brand: unique symbol;
/** These two are freed by the collector, unless a function has emptied them. */
export type IndexBox = { readonly [brand]: "index" };
export type WriterBox = { readonly [brand]: "writer" };

/**
 * A table of items. `ids` has a tensor for each slot, or 0 where the item is described, and then the parts.
 * `descriptions` is a packed list of the number of slots, and then for each sparse or raw item a list of its slot,
 * layout, dtype, shape and attributes, and each part's role, type and position among the parts.
 */
export type Items = [ids: Float64Array, descriptions: Buffer];

/** The ids are consecutive, and each must be adopted or released. */
export interface Loaded {
  /** A list of the value, and then descriptions as above, whose slots and parts count from `firstId`. */
  wire: Buffer;
  firstId: TensorId;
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
   * The header is a dict of format, version, devices, and names, metadata and its types, which are empty unless asked
   * for. The metadata has null in the place of each of `lists`.
   */
  indexOpen(path: string, withContents: boolean): JobId<{ index: IndexBox; header: Buffer; lists: PackedList[] }>;
  indexDescribe(index: IndexBox, position: number): Buffer;
  /** The tensors of `wanted` are positions in the index. `placement` is a device, or a dict of them by saved device. */
  indexRead(index: IndexBox, wanted: Buffer, verify: boolean, mode: ReadMode, placement: Buffer): JobId<Loaded>;
  /** Also closes the index. */
  indexReadAll(index: IndexBox, verify: boolean, mode: ReadMode, placement: Buffer): JobId<Loaded>;
  indexVerify(index: IndexBox): JobId<{ checked: number; unchecked: number }>;
  indexClose(index: IndexBox): void;
  /** Reads a view of a deferred tensor. Any other tensor gives a view of itself. */
  tensorFetch(id: TensorId): TensorId;

  checkpointSave(path: string, root: Buffer, ...rest: [...Items, options: Buffer]): JobId<void>;
  /** Gives the report. */
  checkpointConvert(from: string, to: string, options: Buffer): JobId<Buffer>;

  /** One writer's jobs run in the order that they were started. */
  writerCreate(path: string, options: Buffer): JobId<WriterBox>;
  writerAdd(writer: WriterBox, name: string, ...rest: [...Items, encoding: Buffer]): JobId<void>;
  writerEnd(writer: WriterBox, commit: boolean): JobId<void>;
}
