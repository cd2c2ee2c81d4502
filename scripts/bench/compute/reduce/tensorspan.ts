import { rand, scope, setThreads, type Tensor } from "tensorspan";
import { timeEach } from "../../harness/repeat.js";
import type { Trial } from "../../harness/types.js";
import type { Job, Operation } from "../reduce.js";

const PROBES = 61;

export default function open({ side, threads, operations }: Job): Trial<number[]> {
  setThreads(threads);
  const x = scope(() => rand([side, side], { dtype: "float64", seed: 1 }).astype("float32"));
  const run = ({ name, dim }: Operation): Tensor => (name === "softmax" ? x.softmax(dim ?? 0) : x[name](dim));
  const calls = Object.fromEntries(operations.map((operation) => [operation.label, () => run(operation)]));

  function probe(operation: Operation): number[] {
    const { data } = run(operation);
    const at = (i: number): number => Number(data[Math.floor((i * data.length) / PROBES)]);
    return Array.from({ length: PROBES }, (_, i) => at(i) * operation.scale);
  }

  return {
    call: () => operations.flatMap((operation) => scope(() => probe(operation))),
    check: (digest) => digest,
    sample: (seconds) => Promise.resolve(timeEach(calls, seconds)),
  };
}
