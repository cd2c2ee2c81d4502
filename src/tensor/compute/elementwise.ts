import { checkOptions, invalidArgument } from "../../arguments.js";
import { addon } from "../../native/addon.js";
import { OperandKind, type OperandValue, type OperationIndex } from "../../native/elementwise.js";
import { Float } from "../../values/markers.js";

export interface GeluOptions {
  /** `"tanh"` is the form that GPT-2 uses. */
  approximate?: "none" | "tanh" | undefined;
}

/** A scalar is an operand that is no tensor. */
type Scalar = number | bigint | boolean | Float;

const indexByName = (names: readonly string[]): ReadonlyMap<string, OperationIndex> =>
  new Map(names.map((name, index) => [name, index]));

/** These maps find the rows of the core's tables, which are in native/core/compute/elementwise/table.h. */
export const unaryOperations = indexByName(addon.unaryNames);
export const binaryOperations = indexByName(addon.binaryNames);

export function kindOfScalar(operand: Scalar): OperandKind {
  if (typeof operand === "number") return Number.isSafeInteger(operand) ? OperandKind.integer : OperandKind.float;
  if (typeof operand === "boolean") return OperandKind.bool;
  if (operand instanceof Float) return OperandKind.float;
  if (typeof operand !== "bigint")
    throw invalidArgument("each operand", "a tensor, number, bigint or boolean", operand);
  if (operand < -(2n ** 63n) || operand >= 2n ** 64n) throw invalidArgument("a bigint", "within 64 bits", operand);
  return OperandKind.integer;
}

export function valueOfScalar(operand: Scalar): OperandValue {
  if (operand instanceof Float) return operand.value;
  return typeof operand === "boolean" ? Number(operand) : operand;
}

/** Names the unary operation that `options` ask for. */
export function geluOperation(options: GeluOptions): string {
  checkOptions("options", options, ["approximate"]);
  const { approximate = "none" } = options;
  if (approximate !== "none" && approximate !== "tanh") {
    throw invalidArgument("approximate", '"none" or "tanh"', approximate);
  }
  return approximate === "tanh" ? "geluTanh" : "gelu";
}
