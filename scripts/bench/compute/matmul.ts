import { availableParallelism } from "node:os";
import { findPython } from "../harness/packages.js";
import { atLeast, best, median } from "../harness/targets.js";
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

const PEERS = ["NumPy", "PyTorch"];

function product(name: string, title: string, shape: Omit<Job, "threads">, target?: number): Case {
  return {
    name: `matmul-${name}`,
    title,
    async run(bench) {
      const job = { ...shape, threads: availableParallelism() };
      const python = await findPython();
      const peers = PEERS.map((library): Contender => ({
        name: library,
        module: new URL("matmul/python.ts", import.meta.url),
        input: { ...job, library, python },
        prepare: withoutBlasSettings,
      }));
      const us = { name: "tensorspan", module: new URL("matmul/tensorspan.ts", import.meta.url), input: job };
      const results = await bench.measure([us, ...peers], { seconds: 0.6, rounds: 4 });
      const peer = best(results, PEERS);
      const rate = peer.median / median(results, us.name);
      return { results, targets: target ? [atLeast(target, `Rate, to ${peer.label}`, rate)] : [] };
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
  method: `
In \`matmul-*\`, everyone has a thread for each core. NumPy and PyTorch write into an array that they reuse (\`out=\`),
while tensorspan allocates and frees each result. The \`OPENBLAS_*\` variables are unset, so that NumPy picks its kernels
for the processor. The operands are small integers, so every result must be exact: each is checked through a weighted
sum of each row, which must be the same for all contenders. OpenBLAS's threads spin after their last call, so each of
NumPy's turns ends with an untimed pause.`,
};
