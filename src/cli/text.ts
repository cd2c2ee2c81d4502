/** C0, DEL, C1, the two line separators, the marks that reorder text, and halves of surrogate pairs. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Cs}\u2028\u2029]/gu;
const SHORT: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** One line that a terminal only displays. Whatever came from a file goes through here, paths included. */
export function escape(text: string): string {
  return text.replace(UNSAFE, (char) => SHORT[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** In double quotes, as valid JSON. */
export function quote(text: string): string {
  return escape(JSON.stringify(text));
}

/** "1,234,567". `toLocaleString` would follow the locale, and takes longer to start than a command does to run. */
export function formatCount(count: number | bigint): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** "1 tensor", "2,000 tensors". */
export function plural(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** "512 B", "1.50 KiB", "147 MiB". */
export function formatBytes(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB"];
  let [value, unit] = [bytes / 1024, 0];
  for (; value >= 1023.5 && unit < units.length - 1; unit++) value /= 1024;
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${units[unit]}`;
}

/** Rounded to `digits` significant ones, with an exponent where that is shorter. Small integers stay exact. */
export function formatNumber(value: number | bigint, digits = 4): string {
  if (typeof value === "bigint" || (Number.isInteger(value) && Math.abs(value) < 1e9)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e6 ? rounded.toExponential() : String(rounded);
}

export { formatDims as formatShape } from "../tensor/shape.js";
