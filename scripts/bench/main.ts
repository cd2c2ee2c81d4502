// `npm run bench`. docs/performance.md describes the method, and CONTRIBUTING.md how to add a suite.
import { availableParallelism, loadavg } from "node:os";
import { fileURLToPath } from "node:url";
import { Option, program } from "commander";
import { bridge } from "./bridge/suite.js";
import { calls } from "./calls/suite.js";
import { checkpoint } from "./checkpoint/suite.js";
import { compute } from "./compute/suite.js";
import { gpu } from "./gpu/suite.js";
import { readRuns, writeRun } from "./harness/data-file.js";
import { describeMachine } from "./harness/machine.js";
import { measure } from "./harness/measure.js";
import { writePage } from "./harness/page.js";
import { resultsTable, targetsTable } from "./harness/tables.js";
import { passesStrictRun } from "./harness/targets.js";
import type { Bench, Case, CaseRun, Suite } from "./harness/types.js";
import { pool } from "./pool/suite.js";
import { ray } from "./ray/suite.js";
import { remote } from "./remote/suite.js";
import { serve } from "./serve/suite.js";
import { sources } from "./sources/suite.js";

const suites: readonly Suite[] = [bridge, calls, checkpoint, sources, compute, pool, serve, remote, ray, gpu];
const docs = fileURLToPath(new URL("../../docs", import.meta.url));

program
  .name("npm run bench --")
  .argument("[selection...]", "suites or cases, such as bridge, bridge:noop, or bridge:echo for every echo-*")
  .option("--quick", "take fewer samples, and leave out the largest sizes")
  .option("--shrink <factor>", "make the checkpoints this many times smaller, to see that things work", Number, 1)
  .option("--only <text...>", "run only the contenders whose name contains one of these")
  .option("--strict", "exit with 1 unless every target is met or tied")
  .option("--write", "record each suite in docs/performance.jsonl, and then render")
  .addOption(
    new Option("--render", "remake docs/performance.md and its charts from the recorded figures").conflicts("write"),
  )
  .addOption(new Option("--show", "print the recorded figures, and measure nothing").conflicts("write"))
  .option("--list", "list the cases")
  .parse();
const options = program.opts<{
  quick?: true;
  shrink: number;
  only?: string[];
  strict?: true;
  write?: true;
  render?: true;
  show?: true;
  list?: true;
}>();
const willMeasure = !(options.list || options.show || options.render);
const defaults = suites.filter((suite) => !willMeasure || !suite.obstacle);
const selection = program.args.length > 0 ? program.args : defaults.map(({ name }) => name);

function matches(selector: string, suite: Suite, { name }: Case): boolean {
  return selector === suite.name || `${suite.name}:${name}-`.startsWith(`${selector}-`);
}

for (const selector of selection) {
  if (!suites.some((suite) => suite.cases.some((each) => matches(selector, suite, each)))) {
    program.error(`There is no suite or case "${selector}". \`npm run bench -- --list\` shows them.`);
  }
}
const { shrink } = options;
if (!(shrink >= 1 && shrink <= 1000)) program.error("--shrink takes a number from 1 to 1000.");
const isPartial = options.quick || options.only || shrink > 1 || selection.some((selector) => selector.includes(":"));
if (options.write && isPartial) {
  program.error("--write needs a full run of whole suites, so that all of a suite's figures come from one run.");
}
for (const suite of willMeasure ? suites : []) {
  const isChosen = selection.some((selector) => suite.cases.some((each) => matches(selector, suite, each)));
  const obstacle = isChosen ? suite.obstacle?.(options.write ?? false) : undefined;
  if (obstacle) program.error(obstacle);
}

const quick = options.quick ?? false;
const isWanted = ({ name }: { name: string }): boolean => options.only?.some((text) => name.includes(text)) ?? true;
const bench: Bench = {
  quick,
  shrink,
  measure: (contenders, plan = {}) => measure(contenders.filter(isWanted), plan, quick),
};

async function runCase(suite: Suite, each: Case): Promise<CaseRun> {
  const { name, title } = each;
  console.log(`\n${suite.name}:${name}: ${title}`);
  const outcome = await each.run(bench);
  if (outcome.results) console.log(`\n${resultsTable(outcome.results)}`);
  for (const [contender, { reason, failed }] of outcome.results?.absences ?? []) {
    if (!failed) continue;
    if (reason.includes("\n")) console.error(`\n${contender}: ${reason}`);
    process.exitCode = 1;
  }
  return { name, title, ...outcome };
}

function judge(cases: readonly CaseRun[]): void {
  const targets = cases.flatMap((each) => each.targets);
  if (targets.length > 0) console.log(`\n${targetsTable(cases)}`);
  if (options.strict && !targets.every(passesStrictRun)) process.exitCode = 1;
}

async function runSuite(suite: Suite, chosen: readonly Case[]): Promise<void> {
  const cases: CaseRun[] = [];
  for (const each of chosen) cases.push(await runCase(suite, each));
  judge(cases);
  if (!options.write) return;
  const { name, title } = suite;
  const date = new Date().toISOString().slice(0, 10);
  writeRun(docs, { name, title, date, machine: await describeMachine(), versions: await suite.versions(), cases });
  writePage(docs);
}

function showSuite(suite: Suite, chosen: readonly Case[]): void {
  const run = readRuns(docs).find(({ name }) => name === suite.name);
  console.log(`\n${suite.name}: ${run ? `recorded on ${run.date}, on ${run.machine}` : "no run is recorded"}.`);
  const cases = run?.cases.filter((each) => chosen.some(({ name }) => name === each.name)) ?? [];
  for (const { name, title, results } of cases) {
    if (results) console.log(`\n${suite.name}:${name}: ${title}\n\n${resultsTable(results)}`);
  }
  judge(cases);
}

const [load = 0] = loadavg();
if (willMeasure && load > availableParallelism() / 2) {
  console.error(`The machine is busy (load ${load.toFixed(1)}), which distorts the figures.`);
}
if (shrink > 1) console.error(`Checkpoints are ${shrink} times smaller than their titles say, so ignore the verdicts.`);
if (options.render) writePage(docs);
for (const suite of suites) {
  const cases = suite.cases.filter((each) => selection.some((selector) => matches(selector, suite, each)));
  if (cases.length === 0) continue;
  if (options.list) for (const { name, title } of cases) console.log(`${suite.name}:${name}`.padEnd(40), title);
  if (options.show) showSuite(suite, cases);
  if (willMeasure) await runSuite(suite, cases);
}
