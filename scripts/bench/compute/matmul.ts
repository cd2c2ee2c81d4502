import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { findPython } from "../harness/packages.js";
import { pythonContender } from "../harness/python-contender.js";
import { best, compare, speedAtLeast } from "../harness/targets.js";
import type { Case, Contender } from "../harness/types.js";
import { type Part, withoutBlasSettings } from "./part.js";

/** a [m, k] times b [k, n], in float32. matmul/player.py takes it as JSON. */
export interface Job {
  m: number;
  k: number;
  n: number;
  /** Whether b is a view of an [n, k] matrix. */
  transposed: boolean;
  threads: number;
}

const SCRIPT = fileURLToPath(new URL("matmul/player.py", import.meta.url));
const PEERS = ["NumPy", "PyTorch"];

function product(name: string, title: string, shape: Omit<Job, "threads">, target?: number): Case {
  return {
    name: `matmul-${name}`,
    title,
    async run(bench) {
      const job = { ...shape, threads: availableParallelism() };
      const python = await findPython();
      const peers = PEERS.map((library): Contender => ({
        ...pythonContender(library, python, SCRIPT, [JSON.stringify({ ...job, library })]),
        prepare: withoutBlasSettings,
      }));
      const us = { name: "tensorspan", module: new URL("matmul/tensorspan.ts", import.meta.url), input: job };
      const results = await bench.measure([us, ...peers], { seconds: 0.6, rounds: 4 });
      const peer = best(results, PEERS);
      if (!target) return { results, targets: [], pairs: [[us.name, peer.name]] };
      return {
        results,
        targets: [speedAtLeast(target, `Rate, to ${peer.label}`, compare(results, us.name, peer.name))],
      };
    },
  };
}

export const matmul: Part = {
  cases: [
    ...[256, 512, 1024, 2048].map((n) =>
      product(`${n}`, `float32 matmul, ${n} x ${n}`, { m: n, k: n, n, transposed: false }, 0.9),
    ),
    product("row", "float32 matmul, one row by a transposed 3072 x 768", { m: 1, k: 768, n: 3072, transposed: true }),
  ],
};
