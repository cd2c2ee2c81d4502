import { compare, isTie, verdict } from "./targets.js";
import type { CaseRun, Results, Timing } from "./types.js";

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

export function formatRatio(ratio: number, reference: number): string {
  return `${roundNear(ratio, reference)}×`;
}

/** A fourth digit keeps a value that is near to `reference` from looking equal to it. */
function roundNear(value: number, reference: number): string {
  return round(value, round(value) === round(reference) ? 4 : 3);
}

function formatNoise(noise: number | undefined): string {
  return noise === undefined ? "" : `±${round(noise * 100, 2)}%`;
}

export function fastestFirst({ timings }: Results): [string, Timing][] {
  return [...timings].toSorted(([, a], [, b]) => a.median - b.median);
}

export function resultsTable(results: Results): string {
  const ranking = fastestFirst(results);
  const fastest = ranking[0]?.[0] ?? "";
  const rows = ranking.map(([name, { median, p99, samples, noise }]) => {
    const { ratio, noise: ofBoth } = compare(results, name, fastest);
    const toFastest = `${round(ratio)}×${name !== fastest && isTie(ratio, 1, ofBoth) ? ", a tie" : ""}`;
    return [name, formatTime(median), formatNoise(noise), formatTime(p99), toFastest, samples.toLocaleString("en")];
  });
  const notes = [...results.absences].map(
    ([name, { reason, failed }]) => `- ${name} ${failed ? "FAILED" : "is left out"}: ${reason.split("\n")[0]}`,
  );
  const body = paddedTable(["Contender", "Median", "Noise", "p99", "To the fastest", "Samples"], rows);
  return notes.length > 0 ? `${body}\n\n${notes.join("\n")}` : body;
}

export function targetsTable(cases: readonly CaseRun[]): string {
  const rows = cases.flatMap(({ name: caseName, targets }) =>
    targets.map((target) => {
      const { name, measured, relation, limit, unit, noise } = target;
      const figure = Number.isNaN(measured) ? "" : `${roundNear(measured, limit)}${unit}`;
      return [caseName, name, `${relation} ${round(limit)}${unit}`, figure, formatNoise(noise), verdict(target)];
    }),
  );
  return paddedTable(["Case", "Measure", "Target", "Measured", "Noise", "Verdict"], rows);
}

/** With no padding, so that a change to one row is a change to one line. */
export function markdownTable(header: string[], rows: string[][]): string {
  return [header, header.map(() => "---"), ...rows].map(line).join("\n");
}

/** A Markdown table whose columns line up in a terminal. */
function paddedTable(header: string[], rows: string[][]): string {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)));
  const pad = (row: string[]): string[] => row.map((cell, i) => cell.padEnd(widths[i] ?? 0));
  return [header, widths.map((width) => "-".repeat(width)), ...rows].map(pad).map(line).join("\n");
}

function line(cells: string[]): string {
  return `| ${cells.join(" | ")} |`;
}
