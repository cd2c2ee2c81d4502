import { availableParallelism } from "node:os";
import { findPython } from "../harness/packages.js";
import { atMost, figure } from "../harness/targets.js";
import type { Case } from "../harness/types.js";
import type { Part } from "./part.js";

/** elementwise/player.py takes it as JSON. */
export interface Job {
  operations: readonly string[];
  /** Of a square float32 matrix. */
  side: number;
  threads: number;
}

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
          { name: "PyTorch", module: new URL("elementwise/python.ts", import.meta.url), input: { ...job, python } },
        ],
        { seconds: 0.6, rounds: 4 },
      );
      const ratio = (key: string): number => figure(results, "tensorspan", key) / figure(results, "PyTorch", key);
      return { results, targets: operations.map((each) => atMost(1, `Time of ${each}, to PyTorch`, ratio(each))) };
    },
  };
}

export const elementwise: Part = {
  cases: Object.entries(FAMILIES).flatMap(([name, operations]) =>
    [1, 64].map((size) => family(name, operations, size)),
  ),
  method: `
In \`elementwise-*\`, \`functions-*\` and \`casts-*\`, the size is that of a square float32 matrix, and both contenders have
a thread for each core. Each operation is repeated by itself, and its target compares the medians; the table shows their
sum. PyTorch writes into a tensor that it reuses (\`out=\` or \`copy_\`), which spares it fresh pages, while tensorspan
allocates and frees each result. Evenly spaced elements of every result must agree.`,
};
