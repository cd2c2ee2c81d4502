import { mkdir, readFile, writeFile } from "node:fs/promises";
import { availableParallelism, cpus, release, totalmem, type } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { chart } from "./chart.js";
import { findPython } from "./packages.js";
import { resultsTable, targetsTable } from "./tables.js";
import type { Case, Outcome, Suite } from "./types.js";

export type Finished = Pick<Case, "name" | "title"> & Outcome;

export function summary(cases: readonly Finished[]): string {
  return targetsTable(cases.flatMap(({ name, targets }) => targets.map((target) => [name, target] as const)));
}

/** Replaces the suite's section of `folder`/performance.md, or adds it, and draws its chart. */
export async function writeSection(folder: string, suite: Suite, cases: readonly Finished[]): Promise<void> {
  const panels = cases.flatMap(({ name, title, results }) => (results ? [{ name, title, results }] : []));
  const image = `charts/${suite.name}.svg`;
  const [start, end] = [`<!-- ${suite.name}: written by the benchmark -->`, `<!-- end of ${suite.name} -->`];
  const section = [
    start,
    `## ${suite.title}`,
    `From \`npm run bench -- ${suite.name} --write\` on ${await describeMachine()}.`,
    `Versions: ${(await suite.versions()).join(", ")}.`,
    summary(cases),
    `![The medians and p99 of the tables below](${image})`,
    ...panels.flatMap(({ name, title, results }) => [`### ${title} (\`${name}\`)`, resultsTable(results)]),
    "### How each contender is used",
    suite.method.trim(),
    end,
  ].join("\n\n");

  const path = join(folder, "performance.md");
  const page = await readFile(path, "utf8");
  const [from, to] = [page.indexOf(start), page.indexOf(end)];
  const isNew = from < 0 || to < from;
  await mkdir(join(folder, "charts"), { recursive: true });
  await writeFile(join(folder, image), chart(panels));
  await writeFile(path, isNew ? `${page}\n${section}\n` : page.slice(0, from) + section + page.slice(to + end.length));
}

async function describeMachine(): Promise<string> {
  const { stdout: python } = await execa(await findPython(), ["--version"]);
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB of memory`;
  const system = `${type()} ${/^\d+\.\d+/.exec(release())?.[0] ?? ""}`;
  return `${availableParallelism()} cores (${cpus()[0]?.model}), ${memory}, ${system}, Node ${process.versions.node} and ${python}`;
}
