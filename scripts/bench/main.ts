// `npm run bench`. docs/performance.md describes the method, and how to add a suite.
import { availableParallelism, loadavg } from "node:os";
import { fileURLToPath } from "node:url";
import { program } from "commander";
import { bridge } from "./bridge/suite.js";
import { checkpoint } from "./checkpoint/suite.js";
import { compute } from "./compute/suite.js";
import { gpu } from "./gpu/suite.js";
import { type Finished, summary, writeSection } from "./harness/document.js";
import { measure } from "./harness/measure.js";
import { resultsTable } from "./harness/tables.js";
import { verdict } from "./harness/targets.js";
import type { Bench, Case, Suite } from "./harness/types.js";
import { pool } from "./pool/suite.js";
import { ray } from "./ray/suite.js";
import { remote } from "./remote/suite.js";

const suites: readonly Suite[] = [bridge, checkpoint, compute, pool, remote, ray, gpu];

program
  .name("npm run bench --")
  .argument("[selection...]", "suites or cases, such as bridge, bridge:noop, or bridge:echo for every echo-*")
  .option("--quick", "take fewer samples, and leave out the largest sizes")
  .option("--shrink <factor>", "make the checkpoints this many times smaller, to see that things work", Number, 1)
  .option("--only <text...>", "run only the contenders whose name contains one of these")
  .option("--strict", "exit with 1 unless every target is met")
  .option("--write", "write each suite's section of docs/performance.md")
  .option("--list", "list the cases")
  .parse();
const options = program.opts<{
  quick?: true;
  shrink: number;
  only?: string[];
  strict?: true;
  write?: true;
  list?: true;
}>();
const defaults = suites.filter((suite) => options.list || !suite.obstacle);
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
  program.error("--write needs a full run of whole suites, so that all of a section's figures come from one run.");
}
for (const suite of options.list ? [] : suites) {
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

async function runCase(suite: Suite, each: Case): Promise<Finished> {
  const { name, title } = each;
  console.log(`\n${suite.name}:${name}: ${title}`);
  const outcome = await each.run(bench);
  if (outcome.results) console.log(`\n${resultsTable(outcome.results)}`);
  for (const [contender, { reason, failed }] of outcome.results?.absences ?? []) {
    if (!failed) continue;
    if (reason.includes("\n")) console.error(`\n${contender}: ${reason}`);
    process.exitCode = 1;
  }
  if (options.strict && outcome.targets.some((target) => verdict(target) !== "met")) process.exitCode = 1;
  return { name, title, ...outcome };
}

const [load = 0] = loadavg();
if (!options.list && load > availableParallelism() / 2) {
  console.error(`The machine is busy (load ${load.toFixed(1)}), which distorts the figures.`);
}
if (shrink > 1) console.error(`Checkpoints are ${shrink} times smaller than their titles say, so ignore the verdicts.`);
for (const suite of suites) {
  const cases = suite.cases.filter((each) => selection.some((selector) => matches(selector, suite, each)));
  if (options.list) {
    for (const { name, title } of cases) console.log(`${suite.name}:${name}`.padEnd(40), title);
  } else if (cases.length > 0) {
    const finished: Finished[] = [];
    for (const each of cases) finished.push(await runCase(suite, each));
    if (finished.some(({ targets }) => targets.length > 0)) console.log(`\n${summary(finished)}`);
    if (options.write) await writeSection(fileURLToPath(new URL("../../docs", import.meta.url)), suite, finished);
  }
}
