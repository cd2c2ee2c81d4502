import { rand, scope, setThreads, type Tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import type { Job, Operation } from "../reduce.js";

const PROBES = 61;

function median(samples: readonly number[]): number {
  return Float64Array.from(samples).sort()[samples.length >> 1] ?? NaN;
}

export default function open({ side, threads, operations }: Job): Trial<number[]> {
  setThreads(threads);
  const x = scope(() => rand([side, side], { dtype: "float64", seed: 1 }).astype("float32"));
  const run = ({ name, dim }: Operation): Tensor => (name === "softmax" ? x.softmax(dim ?? 0) : x[name](dim));
  const taken = new Map(operations.map(({ label }): [string, number[]] => [label, []]));

  function probe(operation: Operation): number[] {
    const { data } = run(operation);
    const at = (i: number): number => Number(data[Math.floor((i * data.length) / PROBES)]);
    return Array.from({ length: PROBES }, (_, i) => at(i) * operation.scale);
  }

  function time(operation: Operation, seconds: number): number {
    const samples: number[] = [];
    for (let end = performance.now(), deadline = end + seconds * 1000; end < deadline;) {
      const start = performance.now();
      run(operation).dispose();
      end = performance.now();
      samples.push((end - start) / 1000);
    }
    taken.get(operation.label)?.push(median(samples));
    return median(samples);
  }

  return {
    call: () => operations.flatMap((operation) => scope(() => probe(operation))),
    check: (digest) => digest,
    sample: (seconds) =>
      Promise.resolve([operations.reduce((total, each) => total + time(each, seconds / operations.length), 0)]),
    figures: () => Object.fromEntries([...taken].map(([label, rounds]) => [label, median(rounds)])),
  };
}
