// Lays a tree out in columns, or where the terminal is too narrow for them, on several lines each.
import type { Statistics } from "../../checkpoint/inspection.js";
import { color } from "../color.js";
import { align, padEnd, widthOf, wrap } from "../columns.js";
import { escape, formatBytes, formatCount, formatNumber, formatShape } from "../text.js";
import { type Row, totalsOf } from "./contents.js";
import { type Node, rowsUnder, timesOf } from "./tree.js";
import { abridge, show } from "./values.js";

export interface ListingOptions {
  width: number;
  /** Siblings past this many are only counted. */
  mostChildren: number;
  showsWholeValues: boolean;
}

interface Line {
  /** The branches before the label, and before anything that continues on further lines. */
  guide: string;
  continuation: string;
  label: string;
  /** Dtype, shape and size. */
  cells: [string, string, string];
  note: string;
  stats?: Statistics | undefined;
  value?: { of: unknown };
}

/** A label that is longer than this does not push every other line's columns aside. */
const WIDEST_LABELS = 64;
const NARROWEST_LABELS = 18;
/** Of a value, in a pipe. */
const WIDEST_VALUE = 100;
const BARS = " ▁▂▃▄▅▆▇█";
const STATS_HEADINGS = ["min", "max", "mean", "NaN", "inf", "histogram"];

function tensorLine({ info, bytes, tiedTo, unreadable, stats, noStats }: Row): Pick<Line, "cells" | "note" | "stats"> {
  const isImplied = info.dtype === null || info.layout === "dense" || info.layout === "quantized";
  const notes = [
    isImplied ? "" : color.dim(escape(info.layout)),
    tiedTo === null ? "" : color.dim(`= ${escape(tiedTo)}`),
    unreadable === null ? "" : color.red("unreadable"),
    noStats === undefined ? "" : color.dim(escape(noStats)),
  ];
  return {
    cells: [color.cyan(escape(info.dtype ?? info.layout)), formatShape(info.shape), formatBytes(bytes)],
    note: notes.filter(Boolean).join(" "),
    stats,
  };
}

function sizeOf(nodes: readonly Node[]): Line["cells"] {
  const rows = rowsUnder(nodes);
  return ["", "", rows.length > 0 ? color.dim(formatBytes(totalsOf(rows).bytes)) : ""];
}

/** The outermost nodes have no branches, which saves a narrow terminal three columns. */
function addLines(lines: Line[], nodes: readonly Node[], indent: string | undefined, options: ListingOptions): Line[] {
  const branch = (isLast: boolean): Pick<Line, "guide" | "continuation"> =>
    indent === undefined
      ? { guide: "", continuation: "" }
      : { guide: indent + (isLast ? "└─ " : "├─ "), continuation: indent + (isLast ? "   " : "│  ") };
  const shown = nodes.length > options.mostChildren + 1 ? nodes.slice(0, options.mostChildren) : nodes;
  shown.forEach((node, at) => {
    const { leaf, className, children } = node;
    const name = escape(node.label) || '""';
    const label = [leaf ? name : color.bold(name), timesOf(node) && color.yellow(timesOf(node))];
    const line = { ...branch(at === nodes.length - 1), label: label.filter(Boolean).join(" ") };
    if (!leaf) {
      lines.push({ ...line, cells: sizeOf([node]), note: className ? color.magenta(escape(className)) : "" });
      addLines(lines, children, line.continuation, options);
    } else if ("row" in leaf) {
      lines.push({ ...line, ...tensorLine(leaf.row) });
    } else {
      lines.push({ ...line, cells: ["", "", ""], note: "", value: { of: leaf.value } });
    }
  });
  const rest = nodes.slice(shown.length);
  if (rest.length > 0) {
    lines.push({
      ...branch(true),
      label: color.dim(`… ${formatCount(rest.length)} more`),
      cells: sizeOf(rest),
      note: "",
    });
  }
  return lines;
}

function statsCells({ min, max, mean, nan, infinite, finite, histogram }: Statistics): string[] {
  const highest = Math.max(...histogram);
  const bars = histogram.map((count) => BARS[count && Math.ceil((count / highest) * (BARS.length - 1))]).join("");
  return [
    ...[min, max, mean].map((value) => (value === null ? "-" : formatNumber(value))),
    ...[nan, infinite].map((count) => (count > 0 ? color.red(formatCount(count)) : color.dim("0"))),
    finite > 0 && min !== max ? color.blue(bars) : "",
  ];
}

function statsInWords(stats: Statistics): string[] {
  const cells = statsCells(stats);
  const isShown = [true, true, true, stats.nan > 0, stats.infinite > 0];
  const words = isShown.flatMap((shown, at) => (shown ? [`${color.dim(STATS_HEADINGS[at])} ${cells[at]}`] : []));
  return [...words, cells[5]!];
}

/** Fills lines with fields, and breaks one only if it fits no line. */
function flow(fields: readonly string[], width: number, indent: string): string[] {
  const lines: string[] = [];
  for (const field of fields.filter(Boolean)) {
    const longer = `${lines.at(-1)}  ${field}`;
    if (lines.length > 0 && widthOf(longer) <= width) lines[lines.length - 1] = longer;
    else for (const line of wrap(field, width, indent)) lines.push(line);
  }
  return lines;
}

function widest(texts: readonly string[], most = Infinity): number {
  return texts.map(widthOf).reduce((best, width) => (width <= most ? Math.max(best, width) : best), 0);
}

function valueText(value: unknown, room: number, options: ListingOptions): string {
  const short = options.showsWholeValues ? undefined : abridge(value, Math.min(room, WIDEST_VALUE));
  return short ? `${color.green(short[0])} ${color.dim(short[1])}`.trimEnd() : color.green(show(value));
}

/** Escaped and coloured lines. */
export function list(nodes: readonly Node[], options: ListingOptions): string[] {
  const { width } = options;
  const lines = addLines([], nodes, undefined, options);
  const labels = lines.map(({ guide, label }) => (guide && color.dim(guide)) + label);
  const wanted = widest(labels, WIDEST_LABELS);

  const headings = ["", "", "", ...STATS_HEADINGS.map((heading) => color.dim(heading))];
  const withStats = lines.some(({ stats }) => stats)
    ? align(
        [...lines.map(({ cells, stats }) => [...cells, ...(stats ? statsCells(stats) : [])]), headings],
        "llrrrrrrl",
      )
    : undefined;
  const hasStatsColumns = withStats !== undefined && wanted + 2 + widest(withStats) <= width;
  const columns = hasStatsColumns
    ? withStats
    : align(
        lines.map(({ cells }) => cells),
        "llr",
      );
  const labelRoom = width - 2 - Math.max(widest(columns), NARROWEST_LABELS);
  const labelWidth = widest(labels, Math.min(wanted, labelRoom));
  const hasColumns = labelRoom >= Math.min(wanted, NARROWEST_LABELS);

  const output = lines.flatMap(({ guide, continuation, label, cells, note, stats, value }, at) => {
    const below = `${continuation && color.dim(continuation)}  `;
    const start = `${padEnd(labels[at]!, hasColumns ? labelWidth : 0)}  `;
    const alone = (): string[] =>
      wrap(label, width, continuation && color.dim(continuation), guide && color.dim(guide));
    if (value) {
      const room = width - widthOf(start);
      const beside = start + valueText(value.of, Math.max(room, 1), options);
      if (widthOf(beside) <= width) return [beside];
      return [...alone(), ...wrap(valueText(value.of, Math.max(width - widthOf(below), 1), options), width, below)];
    }
    const isBranch = cells[0] === "";
    const fields = hasColumns ? [columns[at]!] : cells.filter(Boolean);
    const first = (start + fields.join("  ")).trimEnd();
    const noted = note ? `${isBranch && !cells[2] ? start : `${first}  `}${note}` : first;
    const under = stats && !hasStatsColumns ? flow(statsInWords(stats), width, below) : [];
    if (widthOf(noted) <= width && (hasColumns || isBranch)) return [noted, ...under];
    if (widthOf(first) <= width && (hasColumns || isBranch)) return [first, ...flow([note], width, below), ...under];
    if (!hasColumns) return [...alone(), ...flow([...cells, note], width, below), ...under];
    const aligned = (padEnd(below, labelWidth + 2) + columns[at]).trimEnd();
    if (widthOf(aligned) > width) return [...alone(), ...flow([...cells, note], width, below), ...under];
    return [...alone(), ...(columns[at] ? [aligned] : []), ...flow([note], width, below), ...under];
  });
  return hasStatsColumns ? [" ".repeat(labelWidth + 2) + columns.at(-1), ...output] : output;
}
