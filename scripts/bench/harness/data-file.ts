// docs/performance.jsonl, which has the last full run of each suite. Each line is one object: a suite, one of its cases,
// or a case's contender or target. So a changed figure is a changed line, and that line names its case.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Absence, CaseRun, Statistics, SuiteRun, Target } from "./types.js";

export const DATA_FILE = "performance.jsonl";

type Line =
  | ({ suite: string } & Omit<SuiteRun, "name" | "cases">)
  | ({ case: string } & (
      | Pick<CaseRun, "title" | "pairs">
      | ({ contender: string } & Statistics)
      | ({ absent: string } & Absence)
      // JSON has null in the place of NaN.
      | ({ target: string; measured: number | null } & Omit<Target, "name" | "measured">)
    ));

export function readRuns(folder: string): SuiteRun[] {
  const path = join(folder, DATA_FILE);
  const runs: SuiteRun[] = [];
  for (const text of existsSync(path) ? readFileSync(path, "utf8").split("\n") : []) {
    if (text) addLine(runs, JSON.parse(text));
  }
  return runs;
}

/** Replaces the lines of `run`'s suite, or adds them. The other suites keep theirs. */
export function writeRun(folder: string, run: SuiteRun): void {
  const runs = readRuns(folder);
  const index = runs.findIndex(({ name }) => name === run.name);
  runs[index < 0 ? runs.length : index] = run;
  const lines = runs.flatMap(linesOf).map((line) => `${JSON.stringify(line, shorten)}\n`);
  writeFileSync(join(folder, DATA_FILE), lines.join(""));
}

function linesOf({ name: suite, cases, ...provenance }: SuiteRun): Line[] {
  const lines: Line[] = [{ suite, ...provenance }];
  for (const { name, title, pairs, results, targets } of cases) {
    const id = { case: `${suite}:${name}` };
    lines.push({ ...id, title, ...(pairs && { pairs }) });
    for (const [contender, { median, p99, samples, noise }] of results?.timings ?? []) {
      lines.push({ ...id, contender, median, p99, samples, noise });
    }
    for (const [absent, { reason, failed }] of results?.absences ?? []) {
      lines.push({ ...id, absent, reason: reason.split("\n")[0] ?? "", failed });
    }
    for (const { name: target, ...rest } of targets) lines.push({ ...id, target, ...rest });
  }
  return lines;
}

function addLine(runs: SuiteRun[], line: Line): void {
  if ("suite" in line) {
    const { suite: name, ...provenance } = line;
    runs.push({ name, ...provenance, cases: [] });
    return;
  }
  const { case: id, ...fields } = line;
  const run = runs.at(-1);
  if (run && "title" in fields) run.cases.push({ name: id.slice(run.name.length + 1), ...fields, targets: [] });
  const current = run?.cases.at(-1);
  if (!current || id !== `${run?.name}:${current.name}`) {
    throw new Error(`${DATA_FILE} has a line of ${id} that does not follow the titles of its suite and case.`);
  }
  if ("target" in fields) {
    const { target: name, ...rest } = fields;
    current.targets.push({ name, ...rest, measured: rest.measured ?? NaN });
  } else if (!("title" in fields)) {
    const { timings, absences } = (current.results ??= { timings: new Map(), absences: new Map() });
    if ("absent" in fields) {
      const { absent, ...absence } = fields;
      absences.set(absent, absence);
    } else {
      const { contender, ...statistics } = fields;
      timings.set(contender, statistics);
    }
  }
}

/** Keeps four digits of a measurement, which is the most that a table shows. Counts and limits stay exact. */
function shorten(key: string, value: unknown): unknown {
  return typeof value === "number" && key !== "samples" && key !== "limit" ? Number(value.toPrecision(4)) : value;
}
