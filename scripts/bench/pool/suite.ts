import { atLeast, median } from "../harness/targets.js";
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
  method: `
A sample makes 40 calls at once and awaits them all, and the time is for one call. In \`scaling\`, each call runs a Python
loop until its thread has used 10 ms of processor time. In \`overhead\` it returns at once. A plain worker is sent all 40
together, while a pool sends a worker its next call only when it has answered the last.
`,
  versions: () => Promise.resolve([`Node ${process.versions.node}`]),
  cases: [
    {
      name: "scaling",
      title: "Single-threaded calls of 10 ms",
      async run(bench) {
        const results = await bench.measure(lineup(0.01, 40), { seconds: 3 });
        const ratio = Math.min(median(results, PLAIN), median(results, ONE)) / median(results, TWO);
        return { results, targets: [atLeast(1.8, "A pool of 2 on 10 ms calls, rate over one worker", ratio)] };
      },
    },
    {
      name: "overhead",
      title: "Calls that do nothing",
      run: async (bench) => ({ results: await bench.measure(lineup(0, 40)), targets: [] }),
    },
  ],
};
