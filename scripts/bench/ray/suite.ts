import { pythonVersions } from "../harness/packages.js";
import { compare, timeAtMost } from "../harness/targets.js";
import type { Case, Suite } from "../harness/types.js";

const [OURS, THEIRS] = ["tensorspan, pool on Ray", "Ray, from Python"];

/** With 0 `elements`, the argument is a number. */
function doubling(name: string, what: string, elements: number): Case {
  return {
    name,
    title: `\`x * 2\` on ${what}, in an actor`,
    async run(bench) {
      const contenders = [
        { name: OURS, module: new URL("tensorspan.ts", import.meta.url), input: elements },
        { name: THEIRS, module: new URL("python.ts", import.meta.url), input: elements },
      ];
      const results = await bench.measure(contenders, { seconds: 3, rounds: 20 });
      const comparison = compare(results, OURS, THEIRS);
      return { results, targets: [timeAtMost(1.3, `A call with ${what}, time over Ray's from Python`, comparison)] };
    },
  };
}

export const ray: Suite = {
  name: "ray",
  title: "Ray",
  versions: () => pythonVersions(["ray", "numpy"]),
  obstacle: () => (process.env.RAY_SECOND_NODE ? undefined : "Run `npm run bench -- ray`, which starts a cluster."),
  cases: [
    doubling("call", "a number", 0),
    doubling("tensor-4k", "4 KiB", 1 << 10),
    doubling("tensor-1m", "1 MiB", 1 << 18),
  ],
};
