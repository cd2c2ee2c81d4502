// A tensor is compared a region at a time, so that what is read, dequantized or made dense stays small.
import { addon } from "../../native/addon.js";
import { QuantizedTensor, quantizedTensor, type Tensor } from "../../tensor/index.js";
import { idOf } from "../../tensor/internal.js";
import { adoptInScope } from "../../tensor/tensor.js";
import { type Dims, sizeOf } from "../../tensor/shape.js";

export interface Region {
  origin: Dims;
  shape: Dims;
}

/** Gives the elements of a region, in the caller's scope. */
export type RegionReader = (region: Region) => Tensor;

export const REGION_SIZE: number = 2 ** 22;

/** A multiple of every quantized type's block length. */
const BLOCKS = 256;

/** Regions that are runs of the row-major order or, for tensors that lie in another order, as near square as can be. */
export function* regionsOf(shape: Dims, isRowMajor: boolean, origin: Dims = shape.map(() => 0)): Iterable<Region> {
  if (sizeOf(shape) <= REGION_SIZE) {
    yield { origin, shape };
    return;
  }
  const last = shape.length - 1;
  const cuttable = shape.map((length, dim) => (dim === last && length < 2 * BLOCKS ? 1 : length));
  const dim = isRowMajor ? cuttable.findIndex((length) => length > 1) : cuttable.indexOf(Math.max(...cuttable));
  const step = dim === last ? BLOCKS : 1;
  const half = Math.floor(shape[dim]! / 2 / step) * step;
  yield* regionsOf(shape.with(dim, half), isRowMajor, origin);
  yield* regionsOf(shape.with(dim, shape[dim]! - half), isRowMajor, origin.with(dim, origin[dim]! + half));
}

/** The index that a row-major position stands for. */
export function unravel(position: number, shape: Dims): number[] {
  const index = shape.map(() => 0);
  for (let dim = shape.length - 1, rest = position; dim >= 0; dim--) {
    index[dim] = rest % shape[dim]!;
    rest = (rest - index[dim]!) / shape[dim]!;
  }
  return index;
}

function cut(source: Tensor, { origin, shape }: Region): Tensor {
  return source.slice(...origin.map((start, dim) => [start, start + shape[dim]!] as const));
}

export function readerOf(source: Tensor | QuantizedTensor): RegionReader {
  const stored = source instanceof QuantizedTensor ? source.blocks : source;
  const read: RegionReader = (region) => adoptInScope(addon.tensorFetch(idOf(cut(stored, region)))).contiguous();
  if (!(source instanceof QuantizedTensor)) return read;
  const [rowBytes, rowLength] = [stored.shape.at(-1)!, source.shape.at(-1)!];
  const inBytes = (dims: Dims): Dims => dims.with(-1, Math.round((dims.at(-1)! / rowLength) * rowBytes));
  return ({ origin, shape }) => {
    const blocks = read({ origin: inBytes(origin), shape: inBytes(shape) });
    return quantizedTensor({ dtype: source.dtype, shape, blocks }).dequantize();
  };
}
