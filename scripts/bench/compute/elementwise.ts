import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { findPython } from "../harness/packages.js";
import { pythonContender } from "../harness/python-contender.js";
import { compare, timeAtMost } from "../harness/targets.js";
import type { Case } from "../harness/types.js";
import type { Part } from "./part.js";

/** elementwise/player.py takes it as JSON. */
export interface Job {
  operations: readonly string[];
  /** Of a square float32 matrix. */
  side: number;
  threads: number;
}

const SCRIPT = fileURLToPath(new URL("elementwise/player.py", import.meta.url));

const FAMILIES = {
  elementwise: ["add", "add a row", "mul by a number", "div", "lt", "where", "relu", "sqrt", "pow"],
  functions: ["exp", "log", "sin", "tanh", "silu", "gelu", "gelu (tanh)"],
  casts: [
    ...["float16", "bfloat16", "int32", "int64", "uint8"].flatMap((dtype) => [`to ${dtype}`, `from ${dtype}`]),
    "transposed copy",
  ],
};

function family(name: string, operations: readonly string[], mebibytes: number): Case {
  return {
    name: `${name}-${mebibytes}mib`,
    title: `One each of ${operations.length} ${name === "elementwise" ? "elementwise operations" : name}, ${mebibytes} MiB`,
    async run(bench) {
      const job = { operations, side: 512 * Math.sqrt(mebibytes), threads: availableParallelism() };
      const python = await findPython();
      const results = await bench.measure(
        [
          { name: "tensorspan", module: new URL("elementwise/tensorspan.ts", import.meta.url), input: job },
          pythonContender("PyTorch", python, SCRIPT, [JSON.stringify(job)]),
        ],
        { seconds: 0.6, rounds: 4 },
      );
      const targets = operations.map((each) =>
        timeAtMost(1, `Time of ${each}, to PyTorch`, compare(results, "tensorspan", "PyTorch", each)),
      );
      return { results, targets, pairs: [["tensorspan", "PyTorch"]] };
    },
  };
}

export const elementwise: Part = {
  cases: Object.entries(FAMILIES).flatMap(([name, operations]) =>
    [1, 64].map((size) => family(name, operations, size)),
  ),
};
