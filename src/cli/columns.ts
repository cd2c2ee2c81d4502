// All text here has been escaped. Only `fit` needs it to be without colour.
import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";

/** Infinite for a pipe or a file, where nothing is to be cut or wrapped, unless COLUMNS is set. */
export function terminalWidth(): number {
  const given = Number(process.env["COLUMNS"]);
  if (Number.isInteger(given) && given > 0) return given;
  return (process.stdout.isTTY && process.stdout.columns) || Infinity;
}

/** Characters that take one column each. The library is slow on a line that has any but ASCII. */
const NARROW = /^[ -~×…·─-▟]*$/;
// oxlint-disable-next-line no-control-regex -- colours begin with ESC
const COLORS = /\u001B\[\d+m/g;

/** Text past this is neither measured nor wrapped, which would take the libraries quadratic time. */
const LONGEST = 4096;

/** In a terminal's columns. */
export function widthOf(text: string): number {
  const plain = text.replace(COLORS, "");
  return plain.length > LONGEST || NARROW.test(plain) ? plain.length : stringWidth(plain);
}

export function padEnd(text: string, width: number): string {
  return text + " ".repeat(Math.max(width - widthOf(text), 0));
}

function padStart(text: string, width: number): string {
  return " ".repeat(Math.max(width - widthOf(text), 0)) + text;
}

/** Cuts the end off with "…", where that is needed. */
export function fit(text: string, width: number): string {
  if (width === Infinity) return text;
  // Characters of no width would let any amount of text through.
  const start = text.slice(0, 8 * Math.max(width, 1));
  if (start === text && widthOf(text) <= width) return text;
  if (NARROW.test(start)) return `${start.slice(0, Math.max(width - 1, 0))}…`;
  let [kept, used] = ["", 1];
  for (const { segment } of new Intl.Segmenter().segment(start)) {
    if ((used += widthOf(segment)) > width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Breaks at spaces where it can. Each line starts with `indent`, or the first with `first`, which is as wide. */
export function wrap(text: string, width: number, indent = "", first = indent): string[] {
  const room = Math.max(width - widthOf(indent), 10);
  const lines =
    text.length > LONGEST || widthOf(text) <= room ? [text] : wrapAnsi(text, room, { hard: true }).split("\n");
  return lines.map((line, at) => (at === 0 ? first : indent) + line);
}

/** Lines up the cells, two spaces apart. `sides` has an "l" or "r" for each column. Empty columns take no room. */
export function align(rows: readonly (readonly string[])[], sides: string): string[] {
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, at) => (widths[at] = Math.max(widths[at] ?? 0, widthOf(cell))));
  return rows.map((row) =>
    row
      .flatMap((cell, at) => (widths[at] ? [(sides[at] === "r" ? padStart : padEnd)(cell, widths[at])] : []))
      .join("  ")
      .trimEnd(),
  );
}
