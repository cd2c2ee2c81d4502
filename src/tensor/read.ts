import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { nodeV8 } from "../on-use.js";
import { type DType, dtypeInfo, type DTypeInfo, type ElementOf, type Nested } from "./dtype.js";
import { type Dims, formatDims, sizeOf } from "./shape.js";

export type Element = ElementOf<DType>;
export type JsonElement = boolean | number | string | { re: number | string; im: number | string };

/** V8 ends the process, with no exception, when an array or the heap outgrows its limit. */
const MAX_VALUES = 2 ** 25;
const ALWAYS_FITS = 2 ** 16;
const BYTES_PER_OBJECT = 80;

const float64 = dtypeInfo("float64");
const complex128 = dtypeInfo("complex128");

/** Floats up to this count pass through one array, since making and collecting another costs more than reading them. */
const SCRATCH_VALUES = 2 ** 12;
let scratch: Float64Array | undefined;

function checkRoom(type: DTypeInfo, shape: Dims, isBoxed: boolean): void {
  let arrays = 0;
  let values = 1;
  for (const dim of shape) {
    arrays += values;
    values *= dim;
  }
  if (arrays + values <= ALWAYS_FITS) return;
  const bytes = arrays * BYTES_PER_OBJECT + values * (isBoxed ? BYTES_PER_OBJECT : 16);
  if (Math.max(arrays, values) <= MAX_VALUES && bytes < nodeV8().getHeapStatistics().total_available_size) return;
  throw new TensorspanError(
    "ERR_TOO_LARGE",
    `${type.name}${formatDims(shape)} is too large for JavaScript arrays. Read its data, or a part of it.`,
  );
}

/** Copies the values out, and gives a function from a row-major position to its element. */
export function readElements(id: TensorId, type: DTypeInfo, size: number): (index: number) => Element {
  const wide = type.kind === "float" ? float64 : type.kind === "complex" ? complex128 : type;
  const values = new wide.array(type.kind === "complex" ? size * 2 : size);
  addon.tensorToArray(id, wide.index, values);
  if (type.kind === "bool") return (index) => values[index] !== 0;
  if (type.kind === "complex") return (index) => ({ re: Number(values[2 * index]), im: Number(values[2 * index + 1]) });
  return (index) => values[index]!;
}

/** Works like `readElements`, but the function that it gives is good only until the next call. */
function borrowElements(id: TensorId, type: DTypeInfo, size: number): (index: number) => Element {
  if (type.kind !== "float" || size > SCRATCH_VALUES) return readElements(id, type, size);
  const values = (scratch ??= new Float64Array(SCRATCH_VALUES));
  addon.tensorToArray(id, float64.index, values);
  return (index) => values[index]!;
}

export function readNested(id: TensorId, type: DTypeInfo, shape: Dims): Nested<Element>;
export function readNested<T>(id: TensorId, type: DTypeInfo, shape: Dims, convert: (value: Element) => T): Nested<T>;
export function readNested(id: TensorId, type: DTypeInfo, shape: Dims, convert?: (value: Element) => unknown): unknown {
  checkRoom(
    type,
    shape,
    convert !== undefined || type.kind === "complex" || (type.kind !== "float" && type.itemSize === 8),
  );
  const at = borrowElements(id, type, sizeOf(shape));
  const element = convert ? (index: number): unknown => convert(at(index)) : at;
  let next = 0;
  const build = (dim: number): unknown[] => {
    const length = shape[dim]!;
    // oxlint-disable-next-line unicorn/no-new-array -- the one way to allocate a long array once, at its final size
    const row = new Array<unknown>(length);
    if (dim === shape.length - 1) for (let i = 0; i < length; i++) row[i] = element(next++);
    else for (let i = 0; i < length; i++) row[i] = build(dim + 1);
    return row;
  };
  return shape.length === 0 ? element(0) : build(0);
}

function toJsonNumber(value: number): number | string {
  return Number.isFinite(value) ? value : String(value);
}

export function toJsonElement(value: Element): JsonElement {
  if (typeof value === "object") return { re: toJsonNumber(value.re), im: toJsonNumber(value.im) };
  if (typeof value === "number") return toJsonNumber(value);
  return typeof value === "bigint" ? String(value) : value;
}
