import { PythonObject } from "../../values/python-object.js";
import { color } from "../color.js";
import { align, terminalWidth, widthOf, wrap } from "../columns.js";
import { escape, formatBytes, formatCount, plural } from "../text.js";
import { type Contents, type Row, totalsOf } from "./contents.js";
import { type ListingOptions, list } from "./listing.js";
import { buildTree, flatList, tidy } from "./tree.js";
import { entriesAsReturned } from "../../values/origin.js";

export interface ReportOptions {
  stats?: boolean;
  all?: boolean;
  flat?: boolean;
}

const MOST_CHILDREN = 60;
const MOST_UNREADABLE = 10;

/** "124,439,808 parameters (124M)". */
function describeParameters(count: bigint): string {
  const exact = `${formatCount(count)} parameter${count === 1n ? "" : "s"}`;
  const rounded = Number(Number(count).toPrecision(3));
  const unit = Math.floor(Math.log10(rounded) / 3);
  return unit >= 2 && unit <= 4 ? `${exact} (${rounded / 1000 ** unit}${"MBT"[unit - 2]})` : exact;
}

function totalsSection({ rows, nameCount }: Contents, width: number): string[] {
  const { tensors, parameters, bytes, storedBytes, tied, dtypes } = totalsOf(rows);
  const summary = [
    plural(tensors, "tensor"),
    ...(tensors > 0 ? [describeParameters(parameters), formatBytes(bytes)] : []),
    ...(formatBytes(storedBytes) === formatBytes(bytes) ? [] : [`${formatBytes(storedBytes)} as stored`]),
  ];
  const remarks = [
    ...(rows.length < nameCount
      ? [`The filter leaves ${formatCount(rows.length)} of ${plural(nameCount, "name")}.`]
      : []),
    ...(tied > 0 ? [`Not counted again: ${plural(tied, "tied name")}.`] : []),
  ];
  const cells = dtypes.map((each) => [
    color.cyan(escape(each.dtype)),
    plural(each.tensors, "tensor", "tensors") + (each.tensors === 1 ? " " : ""),
    `${formatCount(each.parameters)} parameter${each.parameters === 1n ? " " : "s"}`,
    formatBytes(each.bytes),
  ]);
  const table = align(cells, "lrrr");
  const fits = table.every((line) => widthOf(line) + 2 <= width);
  return [
    ...wrap(color.bold(`Total: ${summary.join(", ")}`), width),
    ...(fits ? table : cells.map((row) => row.map((cell) => cell.trim()).join(", "))).flatMap((line) =>
      wrap(line, width, "  "),
    ),
    ...remarks.flatMap((remark) => wrap(color.dim(remark), width)),
  ];
}

function problemSection(title: string, problems: readonly string[], width: number, showsAll: boolean): string[] {
  if (problems.length === 0) return [];
  const shown = showsAll ? problems : problems.slice(0, MOST_UNREADABLE);
  return [
    ...wrap(color.red(title), width),
    ...shown.flatMap((problem) => wrap(escape(problem), width, "  ")),
    ...(shown.length < problems.length ? [color.dim(`  … ${formatCount(problems.length - shown.length)} more`)] : []),
  ];
}

function notFinite({ name, stats }: Row): string[] {
  const counts = [
    stats?.nan && `${formatCount(stats.nan)} NaN`,
    stats?.infinite && `${formatCount(stats.infinite)} infinite`,
  ];
  return counts.some(Boolean) ? [`${name}: ${counts.filter(Boolean).join(", ")}`] : [];
}

/** What a person reads. The totals and the problems come last, where a long listing leaves them on the screen. */
export function report(path: string, contents: Contents, options: ReportOptions): string[] {
  const { format, version, metadata, leaves, rows, structure, fileCount } = contents;
  const width = terminalWidth();
  const all = options.all ?? false;
  const showsEveryTensor = all || Boolean(options.stats || options.flat);
  const listing: ListingOptions = {
    width,
    mostChildren: showsEveryTensor ? Infinity : MOST_CHILDREN,
    showsWholeValues: all,
  };

  const kind = [
    version === null ? format : `${format} ${version}`,
    ...(fileCount > 1 ? [plural(fileCount, "file")] : []),
    ...(structure instanceof PythonObject ? [structure.name] : []),
  ];
  const pairs = flatList(entriesAsReturned(metadata).map(([key, value]) => ({ path: [{ key: String(key) }], value })));
  const shown = all || options.flat ? leaves : leaves.filter((leaf) => "row" in leaf || !leaf.isUnused);
  const hidden = plural(leaves.length - shown.length, "empty private attribute");
  const nodes = options.flat ? flatList(shown) : tidy(buildTree(shown), !showsEveryTensor);
  const unreadable = rows.flatMap((row) => (row.unreadable === null ? [] : [`${row.name}: ${row.unreadable}`]));
  const suspect = rows.flatMap(notFinite);
  const sections = [
    wrap(`${color.bold(escape(path))} ${color.dim(escape(`(${kind.join(", ")})`))}`, width),
    pairs.length > 0
      ? [color.bold("Metadata"), ...list(pairs, { ...listing, width: width - 2 }).map((line) => `  ${line}`)]
      : [],
    list(nodes, listing),
    shown.length < leaves.length ? wrap(color.dim(`Not shown without --all: ${hidden}.`), width) : [],
    totalsSection(contents, width),
    problemSection(`${plural(suspect.length, "tensor")} with values that are not finite:`, suspect, width, all),
    problemSection(`${plural(unreadable.length, "tensor")} cannot be read:`, unreadable, width, all),
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, at) => (at === 0 ? lines : ["", ...lines]));
}
