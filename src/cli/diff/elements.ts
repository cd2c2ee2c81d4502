import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { AnyTensor } from "../../checkpoint/index.js";
import type { TextArray } from "../../checkpoint/text-arrays.js";
import { TensorspanError } from "../../errors.js";
import { addon } from "../../native/addon.js";
import { type QuantizedTensor, RawTensor, scope, SparseTensor, Tensor } from "../../tensor/index.js";
import { Composite, descriptionOf, idOf } from "../../tensor/internal.js";
import { type Dims, sizeOf } from "../../tensor/shape.js";
import { type Region, REGION_SIZE, type RegionReader, regionsOf, readerOf, unravel } from "./regions.js";
import { align, sparseReaderOf } from "./sparse.js";

export interface Tolerance {
  atol: number;
  rtol: number;
}

export interface Watcher {
  signal: AbortSignal;
  /** Told how many more elements have been compared. */
  advance(count: number): void;
}

export interface ElementCounts {
  unit: "elements";
  /** Of `total`, those that do not agree. */
  count: number;
  total: number;
  /** Of `count`, those that are NaN on one side only. */
  nanCount: number;
  /** The greatest |a - b|, within the tolerance or not, and its index unless it is 0. */
  largest: number;
  largestAt: number[] | null;
}

export type Counts = ElementCounts | { unit: "bytes" | "strings"; count: number; total: number };

type Numeric = Tensor | QuantizedTensor | SparseTensor;

function noneOf(total: number): ElementCounts {
  return { unit: "elements", count: 0, total, nanCount: 0, largest: 0, largestAt: null };
}

/** Between the regions of a large tensor, signals are heard and progress is drawn. */
async function forEachRegion(
  shape: Dims,
  isRowMajor: boolean,
  signal: AbortSignal,
  visit: (region: Region) => void,
): Promise<void> {
  if (sizeOf(shape) === 0) return;
  for (const region of regionsOf(shape, isRowMajor)) {
    scope(() => visit(region));
    // One region at a time is what bounds the memory.
    if (sizeOf(shape) > REGION_SIZE) await setImmediate();
    signal.throwIfAborted();
  }
}

function regionReader(source: Numeric): RegionReader {
  return source instanceof SparseTensor ? sparseReaderOf(source) : readerOf(source);
}

async function compareByRegion(a: Numeric, b: Numeric, tolerance: Tolerance, watcher: Watcher): Promise<ElementCounts> {
  const counts = noneOf(sizeOf(a.shape));
  const [readA, readB] = [regionReader(a), regionReader(b)];
  const isRowMajor =
    [a, b].some((each) => each instanceof SparseTensor) ||
    [a, b].every((each) => !(each instanceof Tensor) || each.isContiguous);
  await forEachRegion(a.shape, isRowMajor, watcher.signal, (region) => {
    const found = addon.tensorCompare(idOf(readA(region)), idOf(readB(region)), tolerance.atol, tolerance.rtol);
    counts.count += found.count;
    counts.nanCount += found.nanCount;
    if (found.largest > counts.largest) {
      counts.largest = found.largest;
      counts.largestAt = unravel(found.position, region.shape).map((index, dim) => index + region.origin[dim]!);
    }
    watcher.advance(sizeOf(region.shape));
  });
  return counts;
}

async function compareSparse(
  a: SparseTensor,
  b: SparseTensor,
  tolerance: Tolerance,
  watcher: Watcher,
): Promise<Counts> {
  const aligned = align(a, b);
  const { largestAt, ...counts } = await compareByRegion(aligned.a, aligned.b, tolerance, watcher);
  const index = largestAt && unravel(aligned.positions[largestAt[0]!]!, a.shape);
  return { ...counts, total: sizeOf(a.shape), largestAt: index };
}

/** What its bytes mean, and its parts by role. */
function storageOf(source: Exclude<AnyTensor, Tensor>): { kind: unknown; parts: Tensor[] } {
  const { layout, dtype, parts, attributes } = descriptionOf(source);
  const sorted = parts.toSorted((x, y) => (x.role < y.role ? -1 : 1));
  const kinds = sorted.map(({ role, type, tensor }) => [role, type, tensor.dtype, tensor.shape]);
  // Only a raw tensor's attributes, such as a group size, take part in its values.
  return {
    kind: [layout, dtype, kinds, source instanceof RawTensor && attributes],
    parts: sorted.map((x) => x.tensor),
  };
}

/** Undefined unless both are made of parts, and of the same kind. */
async function compareParts(a: AnyTensor, b: AnyTensor, signal: AbortSignal): Promise<Counts | undefined> {
  if (a instanceof Tensor || b instanceof Tensor) return undefined;
  const [ofA, ofB] = [storageOf(a), storageOf(b)];
  if (!isDeepStrictEqual(ofA.kind, ofB.kind)) return undefined;
  const counts: Counts = { unit: "bytes", count: 0, total: 0 };
  for (const [at, part] of ofA.parts.entries()) {
    const [readA, readB] = [readerOf(part), readerOf(ofB.parts[at]!)];
    counts.total += part.byteLength;
    await forEachRegion(part.shape, true, signal, (region) => {
      counts.count += addon.tensorCompareBytes(idOf(readA(region)), idOf(readB(region)));
    });
  }
  return counts;
}

function compareText(a: TextArray, b: TextArray): Counts {
  const [ofA, ofB] = [a, b].map((each) => ([each] as unknown[]).flat(Infinity)) as [unknown[], unknown[]];
  const count = ofA.reduce<number>((sum, each, at) => sum + Number(!isDeepStrictEqual(each, ofB[at])), 0);
  return { unit: "strings", count, total: ofA.length };
}

function isTextArray(value: AnyTensor | TextArray): value is TextArray {
  return !(value instanceof Tensor || value instanceof Composite);
}

/** For tensors of one shape. Undefined when one is raw and the other is not stored alike. Call it in a scope. */
export async function compareElements(
  a: AnyTensor | TextArray,
  b: AnyTensor | TextArray,
  tolerance: Tolerance,
  watcher: Watcher,
): Promise<Counts | undefined> {
  if (isTextArray(a) || isTextArray(b)) return isTextArray(a) && isTextArray(b) ? compareText(a, b) : undefined;
  const bytes = await compareParts(a, b, watcher.signal);
  if (a instanceof RawTensor || b instanceof RawTensor) return bytes;
  if (bytes?.count === 0) return noneOf(sizeOf(a.shape));
  if (a instanceof SparseTensor && b instanceof SparseTensor) return compareSparse(a, b, tolerance, watcher);
  try {
    return await compareByRegion(a, b, tolerance, watcher);
  } catch (error) {
    // A quantized type that is only carried.
    if (bytes && error instanceof TensorspanError && error.code === "ERR_UNSUPPORTED") return bytes;
    throw error;
  }
}
