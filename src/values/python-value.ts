import { inspect, type InspectOptions } from "node:util";
import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";

const TYPES = [
  "date",
  "time",
  "datetime",
  "timedelta",
  "datetime64",
  "Decimal",
  "UUID",
  "Path",
  "PurePosixPath",
  "PureWindowsPath",
] as const;

/** The name of a Python class whose values have a usual text. A `"datetime"` has no zone, since one with a zone is a `Date`. */
export type PythonValueType = (typeof TYPES)[number];

export function isPythonValueType(type: unknown): type is PythonValueType {
  return TYPES.some((each) => each === type);
}

/**
 * A Python date, time, duration, decimal, UUID or path. It prints as its usual text, which is ISO 8601 for the first
 * three, and goes back to Python exactly.
 *
 * @example
 * const price = await py.call("decimal:Decimal", ["1.10"]);
 * JSON.stringify(price); // '"1.10"'
 * new PythonValue("date", "2024-01-31");
 */
export class PythonValue<Type extends PythonValueType = PythonValueType> {
  readonly type: Type;
  readonly text: string;

  constructor(type: Type, text: string) {
    if (!isPythonValueType(type))
      throw invalidArgument("the type of a PythonValue", `one of ${TYPES.join(", ")}`, type);
    if (typeof text !== "string") throw invalidArgument("the text of a PythonValue", "a string", text);
    this.type = type;
    this.text = text;
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  /** JavaScript's operators would work on the text, so that `"9" < "10"` is false and `price + 1` is `"1.101"`. */
  [Symbol.toPrimitive](hint: string): string | number {
    const isDecimal = this.type === "Decimal";
    if (hint === "string" || (hint === "default" && !isDecimal && this.type !== "timedelta")) return this.text;
    if (hint === "number" && isDecimal) return Number(this.text);
    const advice = `Use ${isDecimal ? "Number(value), " : ""}String(value), or compute in Python with py.eval\`...\`.`;
    throw new TensorspanError("ERR_UNSUPPORTED", `This operator cannot take a Python ${this.type}. ${advice}`);
  }
}

function show(this: PythonValue, _depth: number, options: InspectOptions): string {
  return `${this.type}(${inspect(this.text, options)})`;
}

Object.defineProperty(PythonValue.prototype, inspect.custom, { value: show });
