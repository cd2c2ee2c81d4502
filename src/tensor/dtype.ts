import { invalidArgument } from "../arguments.js";

/** What `data` is for each dtype: raw bits where JavaScript has no such type, and pairs for complex numbers. */
interface DataByDType {
  bool: Uint8Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
  complex64: Float32Array;
  complex128: Float64Array;
  float8_e4m3fn: Uint8Array;
  float8_e4m3fnuz: Uint8Array;
  float8_e5m2: Uint8Array;
  float8_e5m2fnuz: Uint8Array;
  float8_e8m0fnu: Uint8Array;
  float8_e3m4: Uint8Array;
  float8_e4m3: Uint8Array;
  float8_e4m3b11fnuz: Uint8Array;
  complex32: Uint16Array;
  bcomplex32: Uint16Array;
  float8_e5m3fnu: Uint8Array;
}

/** PyTorch's name for an element type, or ml_dtypes' where PyTorch has none. */
export type DType = keyof DataByDType;

/** The type of `data`. */
export type DataOf<D extends DType> = DataByDType[D];

/** The dtype of each complex dtype's two parts. */
export interface PartByDType {
  complex32: "float16";
  bcomplex32: "bfloat16";
  complex64: "float32";
  complex128: "float64";
}

export interface Complex {
  re: number;
  im: number;
}

/** One element as a JavaScript value. */
export type ElementOf<D extends DType> = D extends "bool"
  ? boolean
  : D extends "int64" | "uint64"
    ? bigint
    : D extends keyof PartByDType
      ? Complex
      : number;

/** A lone value at rank 0, and one level of arrays for each dim above that. */
export type Nested<T> = T | Nested<T>[];

export type TypedArray = DataOf<DType> | Uint8ClampedArray;

/** The dtype that a typed array gets by default. */
export type DTypeOf<A extends TypedArray> = {
  Int8Array: "int8";
  Int16Array: "int16";
  Int32Array: "int32";
  BigInt64Array: "int64";
  Uint8Array: "uint8";
  Uint8ClampedArray: "uint8";
  Uint16Array: "uint16";
  Uint32Array: "uint32";
  BigUint64Array: "uint64";
  Float32Array: "float32";
  Float64Array: "float64";
}[A[typeof Symbol.toStringTag]];

type Kind = "bool" | "signed" | "unsigned" | "float" | "complex";

interface ArrayClass<A> {
  new (length: number): A;
  new (buffer: ArrayBuffer): A;
  readonly BYTES_PER_ELEMENT: number;
}

export interface DTypeInfo {
  readonly name: DType;
  /** Its row in the core's table. */
  readonly index: number;
  readonly kind: Kind;
  readonly itemSize: number;
  readonly array: ArrayClass<DataOf<DType>>;
}

// In the order of the core's table.
const rows: { [D in DType]: [Kind, ArrayClass<DataOf<D>>] } = {
  bool: ["bool", Uint8Array],
  int8: ["signed", Int8Array],
  int16: ["signed", Int16Array],
  int32: ["signed", Int32Array],
  int64: ["signed", BigInt64Array],
  uint8: ["unsigned", Uint8Array],
  uint16: ["unsigned", Uint16Array],
  uint32: ["unsigned", Uint32Array],
  uint64: ["unsigned", BigUint64Array],
  float16: ["float", Uint16Array],
  bfloat16: ["float", Uint16Array],
  float32: ["float", Float32Array],
  float64: ["float", Float64Array],
  complex64: ["complex", Float32Array],
  complex128: ["complex", Float64Array],
  float8_e4m3fn: ["float", Uint8Array],
  float8_e4m3fnuz: ["float", Uint8Array],
  float8_e5m2: ["float", Uint8Array],
  float8_e5m2fnuz: ["float", Uint8Array],
  float8_e8m0fnu: ["float", Uint8Array],
  float8_e3m4: ["float", Uint8Array],
  float8_e4m3: ["float", Uint8Array],
  float8_e4m3b11fnuz: ["float", Uint8Array],
  complex32: ["complex", Uint16Array],
  bcomplex32: ["complex", Uint16Array],
  float8_e5m3fnu: ["float", Uint8Array],
};

const partDTypes: Partial<Record<DType, DType>> = {
  complex32: "float16",
  bcomplex32: "bfloat16",
  complex64: "float32",
  complex128: "float64",
} satisfies PartByDType;

function isDType(name: string): name is DType {
  return Object.hasOwn(rows, name);
}

export const dtypeTable: readonly DTypeInfo[] = Object.keys(rows)
  .filter(isDType)
  .map((name, index) => {
    const [kind, array] = rows[name];
    return { name, index, kind, array, itemSize: array.BYTES_PER_ELEMENT * (kind === "complex" ? 2 : 1) };
  });

const byName = new Map<unknown, DTypeInfo>(dtypeTable.map((row) => [row.name, row]));

export function dtypeInfo(dtype: unknown): DTypeInfo {
  const row = byName.get(dtype);
  if (!row) throw invalidArgument("dtype", `one of ${Object.keys(rows).join(", ")}`, dtype, "ERR_DTYPE");
  return row;
}

/** Gives the dtype of a complex dtype's parts, and any other dtype itself. */
export function realDType(type: DTypeInfo): DTypeInfo {
  return dtypeInfo(partDTypes[type.name] ?? type.name);
}

// Keyed by tag, because a typed array from another realm is no instance of this realm's classes.
const byArrayTag = new Map<string, DType>([
  ["Int8Array", "int8"],
  ["Int16Array", "int16"],
  ["Int32Array", "int32"],
  ["BigInt64Array", "int64"],
  ["Uint8Array", "uint8"],
  ["Uint8ClampedArray", "uint8"],
  ["Uint16Array", "uint16"],
  ["Uint32Array", "uint32"],
  ["BigUint64Array", "uint64"],
  ["Float16Array", "float16"],
  ["Float32Array", "float32"],
  ["Float64Array", "float64"],
]);

export function dtypeOfArray(array: TypedArray): DTypeInfo {
  return dtypeInfo(byArrayTag.get(array[Symbol.toStringTag]));
}
