import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { findPython } from "../harness/packages.js";
import { pythonContender } from "../harness/python-contender.js";
import { compare, median, timeAtMost } from "../harness/targets.js";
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

const SCRIPT = fileURLToPath(new URL("reduce/reductions.py", import.meta.url));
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
      const input: Job = { side, threads: availableParallelism(), operations: operationsOn(side) };
      const results = await bench.measure(
        [
          { name: "tensorspan", module: new URL("reduce/tensorspan.ts", import.meta.url), input },
          pythonContender("PyTorch", await findPython(), SCRIPT, [JSON.stringify(input)]),
        ],
        { seconds, rounds: 6 },
      );
      const targets = input.operations.map(({ label }) => {
        const [ours, theirs] = [median(results, "tensorspan", label), median(results, "PyTorch", label)];
        const times = `${(ours * 1e6).toFixed(1)} µs, to PyTorch's ${(theirs * 1e6).toFixed(1)} µs`;
        return timeAtMost(1, `${label}: ${times}`, compare(results, "tensorspan", "PyTorch", label));
      });
      return { results, targets, pairs: [["tensorspan", "PyTorch"]] };
    },
  };
}

export const reduce: Part = {
  cases: [reductions(1, 2), reductions(64, 5)],
};
