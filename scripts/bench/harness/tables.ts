// Markdown tables, padded so that they read as well in a terminal.
import { verdict } from "./targets.js";
import type { Results, Target, Timing } from "./types.js";

const UNITS = [
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
] as const;

function round(value: number, digits = 3): string {
  return Number(value.toPrecision(digits)).toLocaleString("en", { maximumSignificantDigits: digits });
}

export function formatTime(seconds: number): string {
  const [scale, unit] = UNITS.find(([size]) => seconds >= size) ?? [1e-9, "ns"];
  return `${round(seconds / scale)} ${unit}`;
}

export function fastestFirst({ timings }: Results): [string, Timing][] {
  return [...timings].toSorted(([, a], [, b]) => a.median - b.median);
}

export function resultsTable(results: Results): string {
  const ranking = fastestFirst(results);
  const fastest = ranking[0]?.[1].median ?? NaN;
  const rows = ranking.map(([name, { median, p99, samples }]) => [
    name,
    formatTime(median),
    formatTime(p99),
    `${round(median / fastest)}×`,
    samples.toLocaleString("en"),
  ]);
  const notes = [...results.absences].map(
    ([name, { reason, failed }]) => `- ${name} ${failed ? "FAILED" : "is left out"}: ${reason.split("\n")[0]}`,
  );
  const body = table(["Contender", "Median", "p99", "To the fastest", "Samples"], rows);
  return notes.length > 0 ? `${body}\n\n${notes.join("\n")}` : body;
}

/** Each target comes with the name of its case. */
export function targetsTable(targets: readonly (readonly [string, Target])[]): string {
  const rows = targets.map(([caseName, target]) => {
    const { name, measured, relation, limit, unit } = target;
    // A fourth digit keeps a narrow miss from looking like its limit.
    const digits = round(measured) === round(limit) ? 4 : 3;
    const figure = Number.isNaN(measured) ? "" : `${round(measured, digits)}${unit}`;
    return [caseName, name, `${relation} ${round(limit)}${unit}`, figure, verdict(target)];
  });
  return table(["Case", "Measure", "Target", "Measured", "Verdict"], rows);
}

function table(header: string[], rows: string[][]): string {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (row: string[]): string => `| ${row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join(" | ")} |`;
  return [header, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n");
}
