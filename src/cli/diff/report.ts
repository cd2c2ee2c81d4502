import { inspect } from "node:util";
import { color } from "../color.js";
import { fit, padEnd, terminalWidth, widthOf, wrap } from "../columns.js";
import { escape, formatCount, formatNumber, formatShape, plural, quote } from "../text.js";
import type { Diff } from "./compare.js";
import type { Counts } from "./elements.js";
import type { Described, Status, TensorResult } from "./tensors.js";
import { isSame, type ValueResult } from "./values.js";

interface Row {
  status: Status;
  name: string;
  detail: string;
}

const MARKS: Record<Status, string> = {
  equal: "=",
  close: color.dim("="),
  different: color.yellow("~"),
  onlyInA: color.red("-"),
  onlyInB: color.green("+"),
  unreadable: color.red("!"),
};

const WORDS: [Status, string][] = [
  ["equal", "equal"],
  ["close", "within the tolerance"],
  ["different", "different"],
  ["onlyInA", "only in A"],
  ["onlyInB", "only in B"],
  ["unreadable", "unreadable"],
];

const LONGEST_VALUE = 60;
/** A longer name does not push the other rows' details out. */
const LONGEST_NAME = 64;

function typeOf({ dtype, layout }: Described): string {
  return escape([!["dense", "quantized", "text"].includes(layout) && layout, dtype].filter(Boolean).join(" "));
}

function countsText(counts: Counts): string[] {
  const { count, total, unit } = counts;
  // A step or a loss.
  if (unit === "elements" && total === 1 && counts.largestAt) return [`differs by ${formatNumber(counts.largest)}`];
  const parts =
    count > 0 ? [`${formatCount(count)} of ${formatCount(total)} ${unit} differ${count > 1 ? "" : "s"}`] : [];
  if (unit !== "elements") return parts;
  const { nanCount, largest, largestAt } = counts;
  if (nanCount > 0) parts.push(`${formatCount(nanCount)} NaN on one side`);
  if (largestAt)
    parts.push(`largest ${formatNumber(largest)}${largestAt.length ? ` at ${formatShape(largestAt)}` : ""}`);
  return parts.length > 0 ? parts : ["same values"];
}

function tensorDetail({ a, b, reasons, elements, error }: TensorResult): string {
  if (error) return escape(error.message);
  if (!a || !b) return `only in ${a ? "A" : "B"}: ${typeOf((a ?? b)!)} ${formatShape((a ?? b)!.shape)}`;
  const parts = reasons.includes("shape") ? [`shape ${formatShape(a.shape)} → ${formatShape(b.shape)}`] : [];
  if (typeOf(a) !== typeOf(b)) parts.push(`${typeOf(a)} → ${typeOf(b)}`);
  else if (a.layout !== b.layout) parts.push(`${escape(a.layout)} → ${escape(b.layout)}`);
  if (reasons.includes("storage")) parts.push("other parts or attributes");
  return [...parts, ...(elements ? countsText(elements) : [])].join(", ");
}

function show(value: unknown): string {
  if (typeof value === "string") return fit(quote(value.slice(0, 2 * LONGEST_VALUE)), LONGEST_VALUE);
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value) && value.length > 8) return plural(value.length, "item");
  if (Array.isArray(value)) return fit(`[${value.map(show).join(", ")}]`, LONGEST_VALUE);
  return fit(escape(inspect(value, { breakLength: Infinity, compact: true })), LONGEST_VALUE);
}

function valueDetail({ status, a, b }: ValueResult): string {
  if (status !== "different") return status === "onlyInA" ? `only in A: ${show(a)}` : `only in B: ${show(b)}`;
  if (Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.length > 8) {
    const at = a.findIndex((child, index) => !isSame(child, b[index]));
    return `${show(a)}, the first change at [${at}]: ${show(a[at])} → ${show(b[at])}`;
  }
  return `${show(a)} → ${show(b)}`;
}

/** Two columns where they fit, and otherwise each detail under its name. */
function section(title: string, given: readonly Row[], width: number): string[] {
  if (given.length === 0) return [];
  const rows = given.map((row) => ({ ...row, name: escape(row.name) }));
  const column = rows.reduce((most, { name }) => Math.max(most, Math.min(widthOf(name), LONGEST_NAME)), 0);
  const lines = rows.flatMap(({ status, name, detail }) => {
    const mark = `${MARKS[status]} `;
    if (column + 40 > width || (widthOf(name) > column && width < Infinity)) {
      return [...wrap(name, width, "  ", mark), ...wrap(detail, width, "    ")];
    }
    return wrap(detail, width, " ".repeat(column + 4), `${mark}${padEnd(name, column)}  `);
  });
  return ["", ...wrap(color.bold(title), width), ...lines];
}

function valueRows(results: readonly ValueResult[]): Row[] {
  return results.map((each) => ({ status: each.status, name: each.name || "(the value)", detail: valueDetail(each) }));
}

function summary({ equal, counts, tensors, values, metadata }: Diff, metadataCounts: boolean): string {
  let verdict = equal
    ? color.green(counts.close > 0 ? "Equal within the tolerance." : "Equal.")
    : color.red("Different.");
  if (counts.unreadable > 0) verdict = color.red("Incomplete.");
  const kinds = WORDS.filter(([status]) => counts[status] > 0).map(
    ([each, word]) => `${formatCount(counts[each])} ${word}`,
  );
  const parts = [`${plural(tensors.length, "tensor")}${kinds.length > 0 ? `: ${kinds.join(", ")}` : ""}.`];
  if (values.length > 0) parts.push(`${plural(values.length, "other value differs", "other values differ")}.`);
  if (metadata.length > 0) {
    const entries = plural(metadata.length, "entry of metadata differs", "entries of metadata differ");
    parts.push(`${entries}${metadataCounts ? "" : ", which counts only with --metadata"}.`);
  }
  return [verdict, ...parts].join(" ");
}

export function report(diff: Diff, metadataCounts: boolean): string[] {
  const width = terminalWidth();
  const tensors = diff.tensors
    .filter(({ status }) => status !== "equal")
    .map((each) => ({ status: each.status, name: each.name, detail: tensorDetail(each) }));
  return [
    ...wrap(`${escape(diff.a.path)} (${diff.a.format})`, width, "  ", color.red("A ")),
    ...wrap(`${escape(diff.b.path)} (${diff.b.format})`, width, "  ", color.green("B ")),
    ...section("Tensors", tensors, width),
    ...section("Other values", valueRows(diff.values), width),
    ...section("Metadata", metadataCounts ? valueRows(diff.metadata) : [], width),
    "",
    ...wrap(summary(diff, metadataCounts), width),
  ];
}
