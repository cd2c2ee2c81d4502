import type { TensorId } from "./ids.js";

export const OperandKind = { tensor: 0, bool: 1, integer: 2, float: 3 } as const;

/** An operation's index is its place in `unaryNames` or `binaryNames`. */
export type OperationIndex = number;
export type OperandKind = (typeof OperandKind)[keyof typeof OperandKind];
/** An operand's value is a tensor's id, or the scalar itself. */
export type OperandValue = number | bigint;

export interface ElementwiseAddon {
  readonly unaryNames: readonly string[];
  readonly binaryNames: readonly string[];
  elementwiseUnary(operation: OperationIndex, x: TensorId): TensorId;
  elementwiseBinary(
    operation: OperationIndex,
    aKind: OperandKind,
    a: OperandValue,
    bKind: OperandKind,
    b: OperandValue,
  ): TensorId;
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
