import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { temporary } from "../checkpoint/files.js";
import { findPython } from "../harness/packages.js";
import { atMost, best, median } from "../harness/targets.js";
import type { Case, Contender } from "../harness/types.js";
import { buildGgml, ggmlVersion } from "./ggml.js";
import type { Part } from "./part.js";

/** x [m, k] times the transpose of weights [n, k]. matmul-t/player.py takes it as JSON. */
export interface Job {
  type: string;
  m: number;
  n: number;
  k: number;
  threads: number;
  /** The start of the names of the files `.weights`, `.x` and `.expected`. */
  files: string;
  python: string;
  /** The folder of ggml's libraries. */
  ggml: string;
}

export const player: string = fileURLToPath(new URL("matmul-t/player.py", import.meta.url));

const TYPES = ["q4_0", "q8_0", "q4_k", "q6_k"];

function product(type: string, m: number): Case {
  const [n, k] = [11008, 4096];
  return {
    name: `matmulT-${type}-${m}`,
    title: `matmulT, ${type} weights of ${n} x ${k}, ${m === 1 ? "one row" : `${m} rows`}`,
    async run(bench) {
      const [python, ggml] = [await findPython(), await buildGgml()];
      const job: Job = { type, m, n, k, threads: availableParallelism(), files: temporary("matmul-t"), python, ggml };
      const { stdout } = await execa(python, [player, "make", JSON.stringify(job)]);
      const module = new URL("matmul-t/ggml.ts", import.meta.url);
      const peers: Contender[] = [
        { name: "ggml", module, input: { ...job, buffer: "ordinary" } },
        {
          name: "ggml, repacked",
          module,
          input: { ...job, buffer: "repacked" },
          skip: JSON.parse(stdout).canRepack ? undefined : `does not repack ${type} for this processor`,
        },
      ];
      const us = { name: "tensorspan", module: new URL("matmul-t/tensorspan.ts", import.meta.url), input: job };
      const results = await bench.measure([us, ...peers], { seconds: 0.6, rounds: 4 });
      const peer = best(results, ["ggml", "ggml, repacked"]);
      return { results, targets: [atMost(1, `Time, to ${peer.label}`, median(results, us.name) / peer.median)] };
    },
  };
}

export const matmulT: Part = {
  cases: TYPES.flatMap((type) => [product(type, 1), product(type, 64)]),
  method: `
In \`matmulT-*\`, ggml is built on first use from llama-cpp-python's sources, for this processor, with its llamafile
kernels and OpenMP. It runs a graph that is planned once, on threads that it keeps, into a result that it reuses, while
tensorspan allocates and frees each result. It runs with the weights in its ordinary buffer and, where it has one for the
type, in a repacked copy; the target is judged against the faster. Both have a thread for each core, take the same
blocks from ggml's quantizer, and round a float32 x to 8 bits within the timed call. Every result must be within 2% (root
mean square) of the float64 product with the dequantized weights. The same weights serve every call, so a large cache
holds some of them, for both alike.`,
  versions: () => Promise.resolve([ggmlVersion]),
};
