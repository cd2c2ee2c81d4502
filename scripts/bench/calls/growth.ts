// Cases in which a cost could grow with the size of a job, or with that of the package.
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { save } from "tensorspan";
import { packageRoot } from "../../../src/environment/paths.js";
import { OURS } from "../bridge/lineup.js";
import { findPython } from "../harness/packages.js";
import { atMost, compare, median, timeAtMost } from "../harness/targets.js";
import type { Case, Outcome, Plan, Results, Target } from "../harness/types.js";
import { weights } from "./data.js";
import { contender, ours, PIPE, pipe } from "./lineup.js";
import { CROWD, TENSOR_LENGTH } from "./workload.js";

const [FEW, MANY] = [25_000, 200_000];
/** A linear cost gives about 1, with more work for the collector, and a quadratic one gives 8. */
const LINEAR = 1.5;
const STALL_MS = 20;
/** Each round takes one sample. */
const SINGLE_SAMPLES: Plan = { rounds: 7, seconds: 3, longCalls: true };

const count = (value: number): string => value.toLocaleString("en");

async function inTemporaryFolder(run: (folder: string) => Promise<Outcome>): Promise<Outcome> {
  const folder = await mkdtemp(join(tmpdir(), "tensorspan-bench-"));
  try {
    return await run(folder);
  } finally {
    await rm(folder, { recursive: true });
  }
}

function shortStall(results: Results, name: string, measure: string): Target {
  return atMost(STALL_MS, measure, median(results, name) * 1000, " ms");
}

function inFlight(name: string, title: string, subscribed: boolean): Case {
  return {
    name,
    title,
    async run(bench) {
      const python = await findPython();
      const named = (calls: number): string => `${OURS}, ${count(calls)} calls`;
      const contenders = [FEW, MANY].map((calls) =>
        ours({ job: "in-flight", python, inFlight: calls, subscribed }, named(calls)),
      );
      const results = await bench.measure(contenders, { rounds: 5, seconds: 2, longCalls: true });
      const comparison = compare(results, named(MANY), named(FEW));
      return {
        results,
        targets: [timeAtMost(LINEAR, `Time for each of ${count(MANY)}, to ${count(FEW)}`, comparison)],
      };
    },
  };
}

const stallOfReplies: Case = {
  name: "stall-replies",
  title: `Longest stall of the event loop while ${count(CROWD)} replies arrive`,
  async run(bench) {
    const workload = { job: "stall-replies", python: await findPython() } as const;
    const results = await bench.measure([ours(workload), pipe(workload)], SINGLE_SAMPLES);
    return { results, targets: [shortStall(results, OURS, "Longest stall")], pairs: [[OURS, PIPE]] };
  },
};

const stallOfLoad: Case = {
  name: "stall-load",
  title: `Longest stall of the event loop while ${count(CROWD)} tensors load`,
  run: (bench) =>
    inTemporaryFolder(async (folder) => {
      const [path, mapped] = [join(folder, "model.safetensors"), `${OURS} (mmap)`];
      const lists = Object.entries(weights(CROWD, TENSOR_LENGTH));
      await save(path, Object.fromEntries(lists.map(([name, values]) => [name, Float32Array.from(values)])));
      const contenders = [OURS, mapped].map((name) => contender(name, "load", { path, mmap: name === mapped }));
      const results = await bench.measure(contenders, SINGLE_SAMPLES);
      const targets = [
        shortStall(results, OURS, "Longest stall"),
        shortStall(results, mapped, "Longest stall, mapped"),
      ];
      return { results, targets };
    }),
};

const startUp: Case = {
  name: "import",
  title: 'A program of only `import "tensorspan"`',
  run: (bench) =>
    inTemporaryFolder(async (folder) => {
      const [empty, importing, baseline] = [join(folder, "empty.mjs"), join(folder, "import.mjs"), "an empty program"];
      await mkdir(join(folder, "node_modules"));
      await symlink(packageRoot, join(folder, "node_modules/tensorspan"));
      await writeFile(empty, "");
      await writeFile(importing, 'import "tensorspan";\n');
      const results = await bench.measure(
        [contender(OURS, "program", { path: importing }), contender(baseline, "program", { path: empty })],
        { seconds: 1.5, rounds: 12 },
      );
      return { results, targets: [timeAtMost(1.5, "Time, to Node's own start-up", compare(results, OURS, baseline))] };
    }),
};

export const growth: readonly Case[] = [
  inFlight("in-flight-plain", "Time for each no-op call, by how many are in flight", false),
  inFlight("in-flight-traced", "Time for each no-op call in flight, with a diagnostics subscriber", true),
  stallOfReplies,
  stallOfLoad,
  startUp,
];
