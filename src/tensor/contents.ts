// Deep comparisons, such as those of node:assert, vitest and Jest, see only an object's own enumerable properties.
import type { Hash } from "node:crypto";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { nodeCrypto } from "../on-use.js";
import type { DType, DTypeInfo, ElementOf } from "./dtype.js";
import { readElements } from "./read.js";
import { formatDims, sizeOf } from "./shape.js";
import type { Geometry } from "./views.js";

/** Up to this many elements are listed, so that a failed comparison shows where they differ. */
const MOST_LISTED = 2 ** 12;
const ELEMENTS_PER_READ = 2 ** 18;

/** Contents are never equal for two tensors whose dtypes, shapes or values differ. */
export interface Contents {
  /**
   * The type is a label such as `float32[2, 3]`. It is text because a partial comparison accepts a part of an array.
   */
  type: string;
  /**
   * The values are the elements in row-major order, or the SHA-256 of their bytes. A symbol where they cannot be read.
   */
  values: ElementOf<DType>[] | string | symbol;
}

/** Reads a bounded piece at a time. `offset` counts elements from the first one of `id`. */
function hashView(hash: Hash, id: TensorId, type: DTypeInfo, { shape, strides }: Geometry, offset: number): void {
  const size = sizeOf(shape);
  if (size > ELEMENTS_PER_READ) {
    const dim = shape.findIndex((length) => length > 1);
    const half = Math.floor(shape[dim]! / 2);
    hashView(hash, id, type, { shape: shape.with(dim, half), strides }, offset);
    hashView(hash, id, type, { shape: shape.with(dim, shape[dim]! - half), strides }, offset + half * strides[dim]!);
    return;
  }
  const bytes = new Uint8Array(size * type.itemSize);
  const view = addon.tensorView(id, shape, strides, offset);
  try {
    addon.tensorToArray(view, type.index, bytes);
  } finally {
    addon.tensorRelease(view);
  }
  hash.update(bytes);
}

/** `id` is undefined for a tensor that is disposed or on a GPU, whose contents then equal no others. */
export function readContents(id: TensorId | undefined, type: DTypeInfo, geometry: Geometry): Contents {
  const head = { type: `${type.name}${formatDims(geometry.shape)}` };
  if (id === undefined) return { ...head, values: Symbol("disposed or on a GPU") };
  const size = sizeOf(geometry.shape);
  if (size <= MOST_LISTED) {
    const elementAt = readElements(id, type, size);
    return { ...head, values: Array.from({ length: size }, (_, index) => elementAt(index)) };
  }
  const hash = nodeCrypto().createHash("sha256");
  hashView(hash, id, type, geometry, 0);
  return { ...head, values: `SHA-256 ${hash.digest("hex")}` };
}
