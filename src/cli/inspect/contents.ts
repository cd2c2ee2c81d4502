import type { Checkpoint, TensorInfo } from "../../checkpoint/checkpoint.js";
import { isFlat, outlineOf, type Statistics, TensorSlot } from "../../checkpoint/inspection.js";
import { dtypeTable } from "../../tensor/dtype.js";
import { sizeOf } from "../../tensor/shape.js";
import { PythonObject } from "../../values/python-object.js";
import { childrenOf, isContainer, isEmpty, isShallow, replaceRepeats } from "./values.js";

/** One name of a tensor. */
export interface Row {
  name: string;
  info: TensorInfo;
  /** Tied names have the same one. */
  position: number;
  parameters: bigint;
  /** Once decompressed. */
  bytes: number;
  tiedTo: string | null;
  unreadable: string | null;
  stats?: Statistics;
  /** Why a tensor that can be read has no statistics. */
  noStats?: string;
}

/** A key on the way to a leaf. */
export interface Step {
  key: string;
  /** The class of the record that it leads to. */
  className?: string | undefined;
}

/** `isUnused` marks an object's private attribute that is empty. A pickled module has a dozen for each layer. */
export type Leaf = { path: readonly Step[] } & ({ row: Row } | { value: unknown; isUnused?: boolean });

/** What a filter leaves of a checkpoint. */
export interface Contents {
  format: string;
  version: string | null;
  metadata: Record<string, unknown>;
  rows: Row[];
  /** The rows and the other values, in the file's order. */
  leaves: Leaf[];
  /** These three are of the whole checkpoint. */
  structure: unknown;
  nameCount: number;
  fileCount: number;
}

export interface Totals {
  tensors: number;
  parameters: bigint;
  bytes: number;
  storedBytes: number;
}

const ITEM_SIZES = new Map<string | null, number>(dtypeTable.map(({ name, itemSize }) => [name, itemSize]));

function bytesOf({ layout, dtype, shape, parts }: TensorInfo): number {
  const itemSize = ITEM_SIZES.get(dtype);
  if (layout === "dense" && itemSize) return sizeOf(shape) * itemSize;
  return parts.reduce((sum, part) => {
    const size = ITEM_SIZES.get(part.dtype);
    return sum + (size && part.shape ? size * sizeOf(part.shape) : part.storedSize);
  }, 0);
}

export function nameOf(path: readonly Step[]): string {
  return path.map(({ key }) => key).join(".");
}

function findLeaves(checkpoint: Checkpoint, structure: unknown, refusals: readonly (string | null)[]): Leaf[] {
  const positions = new Map(checkpoint.names.map((name, position) => [name, position]));
  const leaves: Leaf[] = [];
  const listed = new Set<string>();

  const addTensor = (position: number, path: readonly Step[]): void => {
    const info = checkpoint.info(checkpoint.names[position]!);
    // A structure may refer to one entry twice, and then the second has only its path for a name.
    const isRepeat = listed.has(info.name);
    const row: Row = {
      name: isRepeat ? nameOf(path) : info.name,
      info,
      position: info.aliasOf === null ? position : positions.get(info.aliasOf)!,
      parameters: info.shape.reduce((product, dim) => product * BigInt(dim), 1n),
      bytes: bytesOf(info),
      tiedTo: info.aliasOf ?? (isRepeat ? info.name : null),
      unreadable: refusals[position] ?? null,
    };
    listed.add(row.name);
    leaves.push({ path: path.length > 0 ? path : [{ key: row.name }], row });
  };

  const visit = (value: unknown, path: readonly Step[], parent?: object): void => {
    if (value instanceof TensorSlot) return addTensor(value.position, path);
    if (!isContainer(value) || isShallow(value)) {
      const isUnused = parent instanceof PythonObject && path.at(-1)!.key.startsWith("_") && isEmpty(value);
      return void leaves.push({ path: path.length > 0 ? path : [{ key: "value" }], value, isUnused });
    }
    for (const [key, child] of childrenOf(value)) visit(child, [...path, stepTo(key, child)], value);
  };

  if (structure !== undefined) visit(structure, []);
  checkpoint.names.forEach((name, position) => {
    if (!listed.has(name)) addTensor(position, []);
  });
  return leaves;
}

function stepTo(key: string, value: unknown): Step {
  return { key, className: value instanceof PythonObject && !isShallow(value) ? value.name : undefined };
}

export function readContents(checkpoint: Checkpoint, matches?: (name: string) => boolean): Contents {
  const { refusals, ...outline } = outlineOf(checkpoint);
  const structure = isFlat(outline.structure, checkpoint) ? undefined : outline.structure;
  replaceRepeats(structure);
  const all = findLeaves(checkpoint, structure, refusals);
  const leaves = matches
    ? all.filter((leaf) => matches(nameOf(leaf.path)) || ("row" in leaf && matches(leaf.row.name)))
    : all;
  const { format, version, metadata } = checkpoint;
  const allRows = rowsOf(all);
  return {
    format,
    version,
    metadata: matches ? Object.fromEntries(Object.entries(metadata).filter(([key]) => matches(key))) : metadata,
    rows: rowsOf(leaves),
    leaves,
    structure: structure ?? null,
    nameCount: allRows.length,
    fileCount: new Set(allRows.flatMap(({ info }) => info.file ?? [])).size,
  };
}

function rowsOf(leaves: readonly Leaf[]): Row[] {
  return leaves.flatMap((leaf) => ("row" in leaf ? [leaf.row] : []));
}

/** Counts each tensor once, however many of its names are among `rows`. The largest dtype comes first. */
export function totalsOf(rows: readonly Row[]): Totals & { tied: number; dtypes: (Totals & { dtype: string })[] } {
  const none = (): Totals => ({ tensors: 0, parameters: 0n, bytes: 0, storedBytes: 0 });
  const all = none();
  const dtypes = new Map<string, Totals>();
  for (const { info, parameters, bytes } of new Map(rows.map((row) => [row.position, row])).values()) {
    const dtype = info.dtype ?? info.layout;
    if (!dtypes.has(dtype)) dtypes.set(dtype, none());
    for (const totals of [all, dtypes.get(dtype)!]) {
      totals.tensors += 1;
      totals.parameters += parameters;
      totals.bytes += bytes;
      totals.storedBytes += info.storedSize;
    }
  }
  return {
    ...all,
    tied: rows.length - all.tensors,
    dtypes: [...dtypes].map(([dtype, totals]) => ({ dtype, ...totals })).toSorted((a, b) => b.bytes - a.bytes),
  };
}
