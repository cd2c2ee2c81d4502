// A sparse tensor may be far too large to make dense, so it is read by the row-major positions of its values.
import { TensorspanError } from "../../errors.js";
import { sparseCoo, type SparseTensor, type Tensor, tensor } from "../../tensor/index.js";
import { contiguousStrides, sizeOf } from "../../tensor/shape.js";
import type { RegionReader } from "./regions.js";

function numbersOf(indices: Tensor): Float64Array {
  return indices.astype("float64").data;
}

function positionsOf({ shape, values, coords, indices, indptr }: SparseTensor): Float64Array {
  if (!Number.isSafeInteger(sizeOf(shape))) {
    throw new TensorspanError("ERR_TOO_LARGE", "A sparse tensor of 2^53 elements or more cannot be compared by value.");
  }
  const positions = new Float64Array(values.size);
  if (coords) {
    for (const [dim, length] of shape.entries()) {
      numbersOf(coords.get(dim)).forEach((index, at) => (positions[at] = positions[at]! * length + index));
    }
    return positions;
  }
  const [columns, starts] = [numbersOf(indices!), numbersOf(indptr!)];
  for (let row = 0; row < shape[0]!; row++) {
    for (let at = starts[row]!; at < starts[row + 1]!; at++) positions[at] = row * shape[1]! + columns[at]!;
  }
  return positions;
}

/** How many of the sorted numbers are less than `value`. */
function rankIn(sorted: Float64Array, value: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]! < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Values at one position are summed, as in `toDense`. */
function scatter(values: Tensor, positions: Float64Array, length: number): Tensor {
  const coords = tensor(positions).astype("int64").unsqueeze(0);
  return sparseCoo({ values, coords, shape: [length] }).toDense();
}

/** The positions at which either stores a value, in order, and the elements of each there. */
export function align(a: SparseTensor, b: SparseTensor): { positions: Float64Array; a: Tensor; b: Tensor } {
  const [inA, inB] = [positionsOf(a), positionsOf(b)];
  const all = new Float64Array(inA.length + inB.length);
  all.set(inA);
  all.set(inB, inA.length);
  all.sort();
  const positions = all.filter((position, at) => position !== all[at - 1]);
  const gather = ({ values }: SparseTensor, own: Float64Array): Tensor => {
    const ranks = own.map((position) => rankIn(positions, position));
    return scatter(values, ranks, positions.length);
  };
  return { positions, a: gather(a, inA), b: gather(b, inB) };
}

/** For regions that are runs of the row-major order. */
export function sparseReaderOf(source: SparseTensor): RegionReader {
  const positions = positionsOf(source);
  const order = Uint32Array.from(positions.keys()).toSorted((x, y) => positions[x]! - positions[y]!);
  const sorted = Float64Array.from(order, (at) => positions[at]!);
  const strides = contiguousStrides(source.shape);
  return ({ origin, shape }) => {
    const start = origin.reduce((sum, index, dim) => sum + index * strides[dim]!, 0);
    const [first, end] = [rankIn(sorted, start), rankIn(sorted, start + sizeOf(shape))];
    const local = sorted.subarray(first, end).map((position) => position - start);
    return scatter(source.values.indexSelect(0, order.subarray(first, end)), local, sizeOf(shape)).reshape(shape);
  };
}
