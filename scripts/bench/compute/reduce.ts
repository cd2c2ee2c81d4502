import { availableParallelism } from "node:os";
import { findPython } from "../harness/packages.js";
import { atMost, figure } from "../harness/targets.js";
import type { Case } from "../harness/types.js";
import type { Part } from "./part.js";

export interface Operation {
  label: string;
  name: "sum" | "mean" | "min" | "max" | "argmax" | "softmax";
  /** Null for all. */
  dim: number | null;
  /** Brings a result to where the harness's tolerance suits it. */
  scale: number;
}

/** On a square float32 matrix. reduce/reductions.py takes it as JSON. */
export interface Job {
  side: number;
  threads: number;
  operations: Operation[];
}

const DIMS = { "all dims": null, "inner dim": 1, "outer dim": 0 };

function operationsOn(side: number): Operation[] {
  return (["sum", "mean", "min", "max", "argmax", "softmax"] as const).flatMap((name) =>
    Object.entries(DIMS).flatMap(([where, dim]) => {
      const length = dim === null ? side * side : side;
      const scale = { sum: 100 / length, mean: 100, min: 1e6, max: 1e6, argmax: 1, softmax: side * 10 }[name];
      return name === "softmax" && dim === null ? [] : [{ label: `${name}, ${where}`, name, dim, scale }];
    }),
  );
}

function reductions(mebibytes: number, seconds: number): Case {
  const side = 512 * Math.sqrt(mebibytes);
  return {
    name: `reduce-${mebibytes}m`,
    title: `Reductions and softmax, float32, ${mebibytes} MiB (${side} x ${side})`,
    async run(bench) {
      const input = {
        side,
        threads: availableParallelism(),
        operations: operationsOn(side),
        python: await findPython(),
      };
      const results = await bench.measure(
        ["tensorspan", "PyTorch"].map((name) => ({
          name,
          module: new URL(`reduce/${name.toLowerCase()}.ts`, import.meta.url),
          input,
        })),
        { seconds, rounds: 6 },
      );
      const targets = input.operations.map(({ label }) => {
        const [ours, theirs] = [figure(results, "tensorspan", label), figure(results, "PyTorch", label)];
        const times = `${(ours * 1e6).toFixed(1)} µs, to PyTorch's ${(theirs * 1e6).toFixed(1)} µs`;
        return atMost(1, `${label}: ${times}`, ours / theirs);
      });
      return { results, targets };
    },
  };
}

export const reduce: Part = {
  cases: [reductions(1, 2), reductions(64, 5)],
  method: `
In \`reduce-*\`, both sides have a thread for each core and the same uniform values. In each round a contender repeats
each operation for an equal time. The table's time is for all the operations once; each target has the medians of its
own. PyTorch uses \`amin\` and \`amax\`, which find no indices, and writes into a tensor that it reuses (\`out=\`), while
tensorspan allocates and frees each result. Evenly spaced elements of every result must agree.`,
};
