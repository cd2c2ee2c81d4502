// The class that `torch.load` would give a value, where tensorspan loads it as something plainer.
import { decodeData } from "../../checkpoint/decode.js";
import { TensorSlot } from "../../checkpoint/inspection.js";
import { packedOriginOf } from "../../checkpoint/origins.js";
import { isObject, isPlain } from "../../tensor/tree.js";
import { isTuple } from "../../values/markers.js";
import { Marked } from "../../values/origin.js";
import { PythonObject } from "../../values/python-object.js";

export interface SavedClass {
  name: string;
  /** Whether the value has an origin, and so is not what it loads as. */
  isNoted: boolean;
  /** Those that loading hides, such as a state dict's `_metadata`. */
  attributes: Record<string, unknown>;
}

function plainClassOf(value: unknown): string {
  if (value instanceof PythonObject) return value.name;
  if (value instanceof TensorSlot) return "torch.Tensor";
  if (value instanceof Marked) return "float";
  if (Array.isArray(value)) return isTuple(value) ? "tuple" : "list";
  if (Buffer.isBuffer(value)) return "bytes";
  if (isObject(value)) return value instanceof Set ? "set" : "dict";
  if (typeof value === "number") return Number.isInteger(value) ? "int" : "float";
  return typeof value === "boolean" ? "bool" : typeof value === "bigint" ? "int" : "str";
}

function detailsOf({ name, args, state }: PythonObject): string {
  const [argument] = args ?? [];
  const type = state instanceof PythonObject ? state.name : name.replace(/^builtins\./, "");
  if (argument instanceof PythonObject) return `${type}(${argument.name})`;
  return argument === true ? `${type}(requires_grad=True)` : type;
}

export function classOf(value: unknown): SavedClass {
  const packed = packedOriginOf(value);
  const origin = packed && decodeData<PythonObject>(packed, "a class");
  // This origin says only how a record's name is spelled.
  if (!origin || origin.name === "builtins.getattr")
    return { name: plainClassOf(value), isNoted: false, attributes: {} };
  const attributes = isObject(origin.state) && isPlain(origin.state) ? (origin.state as Record<string, unknown>) : {};
  return { name: detailsOf(origin), isNoted: true, attributes };
}

export function haveSameClass(a: unknown, b: unknown): boolean {
  const [ofA, ofB] = [packedOriginOf(a), packedOriginOf(b)];
  return ofA && ofB ? ofA.equals(ofB) : ofA === ofB && plainClassOf(a) === plainClassOf(b);
}
