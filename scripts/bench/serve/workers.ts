// The cases about a pool's own workers, each with `preload` and without it.
import { atMost, compare, counter, figure, timeAtMost } from "../harness/targets.js";
import type { Case, Contender } from "../harness/types.js";
import { isolated } from "./lineup.js";
import type { PoolInput } from "./model-pool.js";
import { CLIENTS, type Model, workloadOf } from "./workload.js";

const [PRELOADED, PLAIN] = ["tensorspan, with preload", "tensorspan, without preload"];

async function lineup(model: Model, contender: string): Promise<Contender[]> {
  const workload = await workloadOf(model);
  const module = new URL(`contenders/${contender}.ts`, import.meta.url);
  return [PRELOADED, PLAIN].map((name) => {
    const input: PoolInput = { ...workload, preload: name === PRELOADED };
    return isolated({ name, module, input }, workload);
  });
}

export function workerCases(model: Model, modelTitle: string): Case[] {
  const crash: Case = {
    name: `${model}-crash`,
    title: `${modelTitle}: from a worker's crash to its replacement's first result`,
    async run(bench) {
      const results = await bench.measure(await lineup(model, "crash"), { seconds: 1, rounds: 5, longCalls: true });
      const comparison = compare(results, PRELOADED, PLAIN);
      return { results, targets: [timeAtMost(1 / 20, "Time with `preload`, to that without", comparison)] };
    },
  };
  const memory: Case = {
    name: `${model}-memory`,
    title: `${modelTitle}: the proportional memory of four workers`,
    async run(bench) {
      // Side by side, the two pools would share their libraries' pages.
      const results = await bench.measure(await lineup(model, "memory"), { rounds: 1, oneByOne: true });
      const [ours, plain] = [figure(results, PRELOADED, "mebibytes"), figure(results, PLAIN, "mebibytes")];
      const name = `With \`preload\` to without: ${ours} MiB to ${plain} MiB`;
      // The calls' times say nothing here, but a failure must show.
      return { ...(results.absences.size > 0 && { results }), targets: [atMost(0.4, name, ours / plain, "×")] };
    },
  };
  const reload: Case = {
    name: `${model}-reload`,
    title: `${modelTitle}: \`reload()\` under the calls of ${CLIENTS} callers`,
    async run(bench) {
      const results = await bench.measure(await lineup(model, "reload"), { seconds: 2, rounds: 2, longCalls: true });
      const targets = [PRELOADED, PLAIN].map((name) => {
        const calls = counter(results, name, "calls").toLocaleString("en");
        return atMost(0, `Failed calls of ${calls} (${name})`, figure(results, name, "failures"), "");
      });
      return { results, targets };
    },
  };
  return [crash, memory, reload];
}
