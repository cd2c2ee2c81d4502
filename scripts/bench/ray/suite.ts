import { pythonVersions } from "../harness/packages.js";
import { atMost, median } from "../harness/targets.js";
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
      const ratio = median(results, OURS) / median(results, THEIRS);
      return { results, targets: [atMost(1.3, `A call with ${what}, time over Ray's from Python`, ratio)] };
    },
  };
}

export const ray: Suite = {
  name: "ray",
  title: "Ray",
  method: `
Both run beside the two-node cluster of \`scripts/ray/rig.py\`, on one machine, and call the same function in an actor on
the second node, one call at a time. Python's is a plain actor with Ray's defaults, called with
\`ray.get(actor.double.remote(x))\`. Its array is a read-only view of Ray's memory, while ours is a writable copy.

Both make one actor call. Ours also passes from Node to the gateway and back, and between two threads of the actor, so it
wakes four more threads. That weighs most where cores are few or busy. On two cores the ratios vary by up to a fifth
between runs, so the one for 4 KiB falls on either side of its target.
`,
  versions: () => pythonVersions(["ray", "numpy"]),
  obstacle: () => (process.env.RAY_SECOND_NODE ? undefined : "Run `npm run bench -- ray`, which starts a cluster."),
  cases: [
    doubling("call", "a number", 0),
    doubling("tensor-4k", "4 KiB", 1 << 10),
    doubling("tensor-1m", "1 MiB", 1 << 18),
  ],
};
