import { types } from "node:util";
import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { type DataOf, type DType, dtypeInfo, type DTypeInfo, dtypeOfArray, realDType } from "./dtype.js";
import { type Dims, formatDims, MAX_RANK, sizeOf } from "./shape.js";

/** Arrays that repeat one row can describe far more elements than they hold. */
const MAX_ELEMENTS = 2 ** 31;

/**
 * Checked values, in an array that no user code can reach. Tensor memory is allocated only afterwards, so a getter
 * that throws, disposes or detaches something cannot harm it.
 */
export interface Gathered {
  readonly values: DataOf<DType>;
  /** This is what `values` holds: the wanted dtype, or a wider one that is still to be rounded. */
  readonly stagedAs: DTypeInfo;
  readonly type: DTypeInfo;
  readonly shape: number[];
}

/** Stores a value, or says what it should have been. */
type Store = (index: number, value: unknown) => string | undefined;

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || types.isTypedArray(value);
}

/**
 * Gives text such as "data[1][0]", for the list or element that is number `index` among those at the depth of `shape`.
 */
function pathTo(index: number, shape: Dims): string {
  let path = "";
  for (const length of shape.toReversed()) {
    path = `[${index % length}]${path}`;
    index = Math.floor(index / length);
  }
  return `data${path}`;
}

/** Gives the shape, and the default dtype, that following first elements suggests. */
function survey(data: unknown): { shape: number[]; suggested: DTypeInfo } {
  const lists: ArrayLike<unknown>[] = [];
  const shape: number[] = [];
  let first = data;
  while (isList(first)) {
    if (lists.includes(first)) throw new TensorspanError("ERR_SHAPE", `${pathTo(0, shape)} contains itself.`);
    if (shape.length === MAX_RANK) {
      throw new TensorspanError("ERR_SHAPE", `data is nested more than ${MAX_RANK} deep, the most dims of a tensor.`);
    }
    lists.push(first);
    shape.push(first.length);
    first = shape.at(-1) === 0 ? 0 : first[0];
  }
  const row = lists.at(-1);
  if (types.isTypedArray(row)) return { shape, suggested: dtypeOfArray(row) };
  const byType: Partial<Record<string, DType>> = { boolean: "bool", bigint: "int64", object: "complex64" };
  const isOdd = typeof first === "object" && !isComplex(first);
  return { shape, suggested: dtypeInfo((isOdd ? undefined : byType[typeof first]) ?? "float32") };
}

function isComplex(value: unknown): value is { re: unknown; im: unknown } {
  return typeof value === "object" && value !== null && "re" in value && "im" in value;
}

/** A bigint passes only where a double holds it exactly, because rounding it twice could give the wrong float. */
function toNumber(value: unknown, allowBoolean: boolean): number | undefined {
  if (typeof value === "number") return value;
  if (typeof value === "boolean") return allowBoolean ? Number(value) : undefined;
  if (typeof value !== "bigint") return undefined;
  const number = Number(value);
  return Number.isFinite(number) && BigInt(number) === value ? number : undefined;
}

function storeFor(type: DTypeInfo, values: DataOf<DType>, isInferred: boolean): Store {
  if (type.kind === "float") {
    return (index, value) => {
      const number = toNumber(value, !isInferred);
      if (number === undefined) return "a number";
      values[index] = number;
      return undefined;
    };
  }
  if (type.kind === "complex") {
    return (index, value) => {
      const { re, im } = isComplex(value) ? value : { re: toNumber(value, !isInferred), im: 0 };
      if (typeof re !== "number" || typeof im !== "number") return "a number or { re, im }";
      values[2 * index] = re;
      values[2 * index + 1] = im;
      return undefined;
    };
  }
  if (type.kind === "bool") {
    return (index, value) => {
      const number = isInferred && typeof value !== "boolean" ? undefined : toNumber(value, true);
      if (number !== 0 && number !== 1) return isInferred ? "a boolean" : "a boolean, 0 or 1";
      values[index] = number;
      return undefined;
    };
  }

  const bits = BigInt(type.itemSize * 8);
  const min = type.kind === "signed" ? -(1n << (bits - 1n)) : 0n;
  const max = min + (1n << bits) - 1n;
  const [low, high] = [Number(min), Number(max)];
  const isBig = type.itemSize === 8;
  const wanted = (): string => `an integer from ${min} to ${max}`;
  return (index, value) => {
    if (typeof value === "bigint") {
      if (value < min || value > max) return wanted();
      values[index] = isBig ? value : Number(value);
      return undefined;
    }
    const number = toNumber(value, !isInferred);
    if (number === undefined || !Number.isInteger(number) || number < low || number > high) return wanted();
    if (!Number.isSafeInteger(number)) return "a bigint, as a number this large may already be rounded,";
    values[index] = isBig ? BigInt(number) : number;
    return undefined;
  };
}

function allocate(type: DTypeInfo, shape: Dims): DataOf<DType> {
  const problem = `Nested arrays of shape ${formatDims(shape)} are too large. Fill the data of empty() instead.`;
  if (sizeOf(shape.map((length) => length || 1)) > MAX_ELEMENTS) throw new TensorspanError("ERR_TOO_LARGE", problem);
  try {
    return new type.array(sizeOf(shape) * (type.kind === "complex" ? 2 : 1));
  } catch (cause) {
    throw new TensorspanError("ERR_OUT_OF_MEMORY", problem, { cause });
  }
}

function checkRange(values: Float64Array, type: DTypeInfo, shape: Dims): void {
  if (type.name === "float64" || type.name === "complex128") return;
  const isPaired = type.kind === "complex";
  const index = addon.findOutOfRange(values, realDType(type).index);
  if (index < 0) return;
  const path = isPaired ? `${pathTo(Math.floor(index / 2), shape)}.${index % 2 ? "im" : "re"}` : pathTo(index, shape);
  throw invalidArgument(path, `within the range of ${type.name}`, values[index], "ERR_DTYPE");
}

/** Reads a value or nested lists of values, each once, and refuses any that `dtype` would do more than round. */
export function gather(data: unknown, dtype: DTypeInfo | undefined): Gathered {
  const { shape, suggested } = survey(data);
  const type = dtype ?? suggested;
  const stagedAs =
    type.kind === "float" || type.kind === "complex"
      ? dtypeInfo(type.kind === "float" ? "float64" : "complex128")
      : type;
  const values = allocate(stagedAs, shape);
  const store = storeFor(type, values, dtype === undefined);
  const floats = type.kind === "float" && values instanceof Float64Array ? values : undefined;

  const refuse = (index: number, wanted: string, value: unknown): TensorspanError =>
    isList(value)
      ? invalidArgument(
          pathTo(index, shape),
          `a single value, as the shape is ${formatDims(shape)}`,
          value,
          "ERR_SHAPE",
        )
      : invalidArgument(pathTo(index, shape), `${wanted} for ${type.name}`, value, "ERR_DTYPE");

  const visit = (list: unknown, dim: number, index: number): void => {
    const length = shape[dim]!;
    if (!isList(list) || list.length !== length) {
      const wanted = `an array of length ${length}, like ${pathTo(0, shape.slice(0, dim))}`;
      throw invalidArgument(pathTo(index, shape.slice(0, dim)), wanted, list, "ERR_SHAPE");
    }
    const first = index * length;
    if (dim < shape.length - 1) {
      for (let i = 0; i < length; i++) visit(list[i], dim + 1, first + i);
      return;
    }
    for (let i = 0; i < length; i++) {
      const value = list[i];
      // Passing a number to `store` would box it.
      if (floats && typeof value === "number") {
        floats[first + i] = value;
        continue;
      }
      const wanted = store(first + i, value);
      if (wanted !== undefined) throw refuse(first + i, wanted, value);
    }
  };

  if (shape.length > 0) {
    visit(data, 0, 0);
  } else {
    const wanted = store(0, data);
    if (wanted !== undefined) throw refuse(0, wanted, data);
  }
  if (values instanceof Float64Array) checkRange(values, type, shape);
  return { values, stagedAs, type, shape };
}
