import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { temporary } from "../checkpoint/files.js";
import { findPython } from "../harness/packages.js";
import { pythonContender, SCRIPT_ENV } from "../harness/python-contender.js";
import { best, compare, timeAtMost } from "../harness/targets.js";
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
  /** The folder of ggml's libraries. */
  ggml: string;
}

const SCRIPT = fileURLToPath(new URL("matmul-t/player.py", import.meta.url));

const TYPES = ["q4_0", "q8_0", "q4_k", "q6_k"];

function product(type: string, m: number): Case {
  const [n, k] = [11008, 4096];
  return {
    name: `matmulT-${type}-${m}`,
    title: `matmulT, ${type} weights of ${n} x ${k}, ${m === 1 ? "one row" : `${m} rows`}`,
    async run(bench) {
      const [python, ggml] = [await findPython(), await buildGgml()];
      const job: Job = { type, m, n, k, threads: availableParallelism(), files: temporary("matmul-t"), ggml };
      const { stdout } = await execa(python, [SCRIPT, "make", JSON.stringify(job)], { env: SCRIPT_ENV });
      const peers: Contender[] = [
        pythonContender("ggml", python, SCRIPT, ["ordinary", JSON.stringify(job)]),
        {
          ...pythonContender("ggml, repacked", python, SCRIPT, ["repacked", JSON.stringify(job)]),
          skip: JSON.parse(stdout).canRepack ? undefined : `does not repack ${type} for this processor`,
        },
      ];
      const us = { name: "tensorspan", module: new URL("matmul-t/tensorspan.ts", import.meta.url), input: job };
      const results = await bench.measure([us, ...peers], { seconds: 0.6, rounds: 4 });
      const peer = best(results, ["ggml", "ggml, repacked"]);
      return { results, targets: [timeAtMost(1, `Time, to ${peer.label}`, compare(results, us.name, peer.name))] };
    },
  };
}

export const matmulT: Part = {
  cases: TYPES.flatMap((type) => [product(type, 1), product(type, 64)]),
  versions: () => Promise.resolve([ggmlVersion]),
};
