// Decodes the tagged values that hold no others.
import { Tag } from "../protocol.js";
import { Tensor } from "../tensor/index.js";
import { Marked, noteOrigin } from "../values/origin.js";
import { isPythonValueType, PythonValue } from "../values/python-value.js";
import type { Wire } from "../values/tags.js";
import { toBuffer } from "./large-buffers.js";
import { malformed } from "./path.js";
import type { Referents } from "./referents.js";
import { readTable } from "./table.js";

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);
const NO_WRAPPERS = [] as const;

export function narrow(value: bigint): number | bigint {
  return value >= -MAX_SAFE && value <= MAX_SAFE ? Number(value) : value;
}

/** Long lists of floats often hold little but these two. */
const [ZERO, ONE] = [new Marked(0, true, NO_WRAPPERS), new Marked(1, true, NO_WRAPPERS)];

export function markFloat(value: number): Marked {
  return Object.is(value, 0) ? ZERO : value === 1 ? ONE : new Marked(value, true, NO_WRAPPERS);
}

function textOf(wire: unknown): string | undefined {
  if (typeof wire === "string") return wire;
  const units: unknown = Array.isArray(wire) && wire[0] === Tag.utf16 ? wire[1] : undefined;
  return Buffer.isBuffer(units) && units.length % 2 === 0 ? units.toString("utf16le") : undefined;
}

function decodeDate([, milliseconds, text, zone, fold]: unknown[]): Date | undefined {
  if (typeof milliseconds !== "number" && typeof milliseconds !== "bigint") return undefined;
  const date = new Date(Number(milliseconds));
  if (Number.isNaN(date.getTime())) return undefined;
  if (text === undefined) return date;
  if (typeof text !== "string" || (zone !== null && typeof zone !== "string") || (fold !== 0 && fold !== 1)) {
    return undefined;
  }
  noteOrigin(date).date = [Tag.date, milliseconds, text, zone, fold] satisfies Wire[];
  return date;
}

function bytesAt(index: unknown, referents: Referents): Tensor | undefined {
  const tensor = typeof index === "number" ? referents.tensor(index) : undefined;
  return tensor instanceof Tensor && tensor.dtype === "uint8" && tensor.rank === 1 ? tensor : undefined;
}

function decodeByTag(wire: unknown[], referents: Referents): unknown {
  const field = wire[1];
  const second = wire[2];
  const third = wire[3];
  switch (wire[0]) {
    case Tag.bigInt:
      if (typeof field !== "string" || !/^-?[\da-f]+$/.test(field)) return undefined;
      return narrow(field.startsWith("-") ? -BigInt(`0x${field.slice(1)}`) : BigInt(`0x${field}`));
    case Tag.float:
      return field === "-0" || typeof field === "number" || typeof field === "bigint"
        ? markFloat(Number(field))
        : undefined;
    case Tag.utf16:
      return textOf(wire);
    case Tag.date:
      return decodeDate(wire);
    case Tag.text: {
      const text = textOf(second);
      return isPythonValueType(field) && text !== undefined ? new PythonValue(field, text) : undefined;
    }
    case Tag.tensor: {
      const tensor = typeof field === "number" ? referents.tensor(field) : undefined;
      if (tensor && typeof second === "string") noteOrigin(tensor).library = second;
      return tensor;
    }
    case Tag.table: {
      const stream = bytesAt(field, referents);
      return stream && (second === null || typeof second === "string") ? readTable(stream, second) : undefined;
    }
    case Tag.bytes:
      return toBuffer(bytesAt(field, referents));
    case Tag.function:
      return typeof field === "number" ? referents.function(field) : undefined;
    case Tag.handle:
      return typeof field === "number" && typeof second === "string" && typeof third === "number"
        ? referents.handle(field, second, third, typeof wire[4] === "boolean" ? wire[4] : undefined)
        : undefined;
    default:
      return undefined;
  }
}

export function decodeLeaf(wire: unknown[], referents: Referents): unknown {
  const value = decodeByTag(wire, referents);
  if (value === undefined) throw malformed(`tag ${typeof wire[0] === "number" ? wire[0] : "?"} with these fields`);
  return value;
}
