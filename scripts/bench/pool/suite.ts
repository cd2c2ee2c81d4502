import { best, compare, speedAtLeast } from "../harness/targets.js";
import type { Contender, Suite } from "../harness/types.js";
import type { Input } from "./contender.js";

const [PLAIN, ONE, TWO] = ["tensorspan, one worker", "tensorspan, pool of 1", "tensorspan, pool of 2"];

function lineup(seconds: number, calls: number): Contender[] {
  return Object.entries({ [PLAIN]: null, [ONE]: 1, [TWO]: 2 }).map(([name, size]) => ({
    name,
    module: new URL("contender.ts", import.meta.url),
    input: { size, seconds, calls } satisfies Input,
  }));
}

export const pool: Suite = {
  name: "pool",
  title: "Pools",
  versions: () => Promise.resolve([`Node ${process.versions.node}`]),
  cases: [
    {
      name: "scaling",
      title: "Single-threaded calls of 10 ms",
      async run(bench) {
        const results = await bench.measure(lineup(0.01, 40), { seconds: 3 });
        const comparison = compare(results, TWO, best(results, [PLAIN, ONE]).name);
        return {
          results,
          targets: [speedAtLeast(1.8, "A pool of 2 on 10 ms calls, rate over one worker", comparison)],
        };
      },
    },
    {
      name: "overhead",
      title: "Calls that do nothing",
      run: async (bench) => ({ results: await bench.measure(lineup(0, 40)), targets: [], pairs: [[ONE, PLAIN]] }),
    },
  ],
};
