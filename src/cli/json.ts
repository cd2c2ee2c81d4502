import { quote } from "./text.js";

function write(value: unknown, indent: string): string {
  if (typeof value === "string") return quote(value);
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  if (Object.is(value, -0)) return "-0.0";
  if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") return String(value);
  if (typeof value !== "object" || value === null) return "null";
  if (Buffer.isBuffer(value)) return `{ "bytes": "${value.toString("base64")}" }`;

  const inner = `${indent}  `;
  const block = (lines: string[]): string => `\n${inner}${lines.join(`,\n${inner}`)}\n${indent}`;
  if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
    const children: unknown[] = [...value];
    const lines = children.map((child) => write(child, inner));
    return children.some((child) => typeof child === "object" && child) ? `[${block(lines)}]` : `[${lines.join(", ")}]`;
  }
  const fields = Object.entries(value).filter(([, child]) => child !== undefined);
  if (fields.length === 0) return "{}";
  return `{${block(fields.map(([key, child]) => `${quote(key)}: ${write(child, inner)}`))}}`;
}

/**
 * JSON that is safe on a terminal, for all that a file can hold. Integers keep every digit, NaN and the infinities are
 * strings, bytes are `{ "bytes": base64 }`, a set is a list and a map a list of pairs.
 */
export function toJson(value: unknown): string {
  return write(value, "");
}
