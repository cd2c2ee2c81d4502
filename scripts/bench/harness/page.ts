// The generated end of docs/performance.md, and the charts. Every figure in them comes from the data file.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Headline, HEADLINES } from "../headlines.js";
import { chart } from "./chart.js";
import { readRuns } from "./data-file.js";
import { formatRatio, formatTime, markdownTable } from "./tables.js";
import { comparisonsOf, isTie, lossesOf, median, verdict } from "./targets.js";
import type { CaseRun, Comparison, SuiteRun } from "./types.js";

const PAGE = "performance.md";
export const MARKER = "<!-- The rest is generated from performance.jsonl by `npm run bench -- --render`. -->";

/** What the page and each chart should hold, by their paths in `folder`. */
export function renderPage(folder: string): Map<string, string> {
  const order = Object.keys(HEADLINES);
  const runs = readRuns(folder).toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  const [handWritten, generated] = readFileSync(join(folder, PAGE), "utf8").split(MARKER);
  if (generated === undefined) throw new Error(`${PAGE} lacks the line that its generated part follows: ${MARKER}`);
  const parts = [`${handWritten}${MARKER}`, ...lossesSection(runs), ...runs.flatMap(suiteSection)];
  const charts = runs.map(({ name, cases }): [string, string] => [
    `charts/${name}.svg`,
    chart(cases.flatMap(({ title, results }) => (results ? [{ title, results }] : []))),
  ]);
  return new Map([[PAGE, `${parts.join("\n\n")}\n`], ...charts]);
}

export function writePage(folder: string): void {
  mkdirSync(join(folder, "charts"), { recursive: true });
  for (const [path, text] of renderPage(folder)) writeFileSync(join(folder, path), text);
}

function lossesSection(runs: readonly SuiteRun[]): string[] {
  const cases = runs.flatMap(({ name, cases: own }) => own.map((each) => ({ ...each, name: `${name}:${each.name}` })));
  const rows = cases.flatMap((each) => {
    const losses = lossesOf(each);
    return distinct(losses.map(({ peer }) => peer)).map((peer) => {
      const toPeer = losses.filter((loss) => loss.peer === peer).toSorted((a, b) => a.ratio - b.ratio);
      const range = distinct([...toPeer.slice(0, 1), ...toPeer.slice(-1)].map(({ ratio }) => formatRatio(ratio, 1)));
      const slower = toPeer.map(({ ours, operation }) => operation ?? (variantOf(ours) || ours));
      return [describeCase(each), slower.join("; "), peer, range.join(" to ")];
    });
  });
  const missed = cases.filter(({ targets }) => targets.some((target) => verdict(target) === "MISSED"));
  const withoutNoise = runs.filter(({ cases: own }) =>
    own.flatMap(comparisonsOf).every(({ noise }) => noise === undefined),
  );
  const notes = [
    withoutNoise.length > 0 &&
      `No noise was recorded for ${codeList(withoutNoise)}, so no ratio there counts as a tie.`,
    missed.length > 0 && `These cases miss a target of our own, which \`--show\` prints: ${codeList(missed)}.`,
  ];
  return [
    "## Where we lose",
    markdownTable(["Case", "What is slower", "Than", "Our time to theirs"], rows),
    ...notes.filter((note) => note !== false),
  ];
}

function suiteSection(run: SuiteRun): string[] {
  const { name, title, date, machine, versions, cases } = run;
  const failures = cases.flatMap(({ name: caseName, results }) =>
    [...(results?.absences ?? [])].flatMap(([who, { failed }]) =>
      failed ? [`${who} failed in \`${caseName}\`.`] : [],
    ),
  );
  const rows = (HEADLINES[name] ?? []).map((headline) => headlineRow(run, headline));
  const provenance = [
    `Recorded on ${date} by \`npm run bench -- ${name} --write\`, on ${machine}.`,
    `Versions: ${versions.join(", ")}.`,
    ...failures,
    `[How each contender is used](../scripts/bench/${name}/method.md).`,
  ];
  return [
    `## ${title}`,
    markdownTable(["Case", "tensorspan", "Compared with (our time to theirs)"], rows),
    `${provenance.join(" ")}\n![The median and p99 of every contender in each case](charts/${name}.svg)`,
  ];
}

function headlineRow(run: SuiteRun, [caseName, contender = "tensorspan"]: Headline): string[] {
  const found = run.cases.find(({ name }) => name === caseName);
  if (!found?.results) throw new Error(`headlines.ts names ${run.name}:${caseName}, which has no recorded times.`);
  const { results } = found;
  const describe = ({ peer, ratio, noise }: Comparison): string =>
    `${peer}: ${formatTime(median(results, peer))} (${formatRatio(ratio, 1)}${isTie(ratio, 1, noise) ? ", a tie" : ""})`;
  const peers = comparisonsOf(found).filter(({ ours, operation }) => ours === contender && operation === undefined);
  const variant = variantOf(contender);
  const time = results.timings.has(contender) ? formatTime(median(results, contender)) : "not measured";
  return [describeCase(found), variant ? `${variant}: ${time}` : time, peers.map(describe).join("<br>")];
}

/** What follows "tensorspan" in a contender's name, such as "TypeScript, MEGA". */
function variantOf(contender: string): string {
  return contender.replace(/^tensorspan,? ?|[()]/g, "");
}

function describeCase({ name, title }: CaseRun): string {
  return `${title} (\`${name}\`)`;
}

function codeList(named: readonly { name: string }[]): string {
  return named.map(({ name }) => `\`${name}\``).join(", ");
}

function distinct(values: readonly string[]): string[] {
  return [...new Set(values)];
}
