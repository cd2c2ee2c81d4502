import type { TensorId } from "./ids.js";

// In the order of the core's enums.
// prettier-ignore
export const Unary = {
  neg: 0, abs: 1, sqr: 2, relu: 3, sqrt: 4, recip: 5, exp: 6, log: 7, sin: 8, cos: 9, tanh: 10, silu: 11, gelu: 12,
  geluTanh: 13,
} as const;
// prettier-ignore
export const Binary = {
  add: 0, sub: 1, mul: 2, div: 3, floorDiv: 4, pow: 5, eq: 6, ne: 7, lt: 8, le: 9, gt: 10, ge: 11,
} as const;
export const OperandKind = { tensor: 0, bool: 1, integer: 2, float: 3 } as const;

export type Unary = (typeof Unary)[keyof typeof Unary];
export type Binary = (typeof Binary)[keyof typeof Binary];
export type OperandKind = (typeof OperandKind)[keyof typeof OperandKind];
/** A tensor's id, or a value. */
export type OperandValue = number | bigint;

export interface ElementwiseAddon {
  elementwiseUnary(op: Unary, x: TensorId): TensorId;
  elementwiseBinary(op: Binary, aKind: OperandKind, a: OperandValue, bKind: OperandKind, b: OperandValue): TensorId;
  elementwiseWhere(
    condition: TensorId,
    aKind: OperandKind,
    a: OperandValue,
    bKind: OperandKind,
    b: OperandValue,
  ): TensorId;

  readonly maxThreads: number;
  instructionSet(): "portable" | "avx2" | "avx512";
  threadCount(): number;
  setThreadCount(count: number): void;
}
