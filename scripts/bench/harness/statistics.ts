import type { Statistics } from "./types.js";

export function medianOf(values: ArrayLike<number>): number {
  return middle(Float64Array.from(values).sort());
}

/** Takes a contender's samples, round by round. */
export function summarize(rounds: readonly ArrayLike<number>[]): Statistics {
  const samples = Float64Array.from(rounds.flatMap((round) => Array.from(round))).sort();
  return {
    median: middle(samples),
    p99: samples[Math.ceil(0.99 * samples.length) - 1] ?? NaN,
    samples: samples.length,
    noise: rounds.length > 1 ? relativeDeviation(rounds.map(medianOf)) : undefined,
  };
}

/** The median absolute deviation, as a share of the median. One disturbed round cannot widen it to excuse a miss. */
function relativeDeviation(values: readonly number[]): number {
  const centre = medianOf(values);
  return medianOf(values.map((value) => Math.abs(value - centre))) / centre;
}

function middle(sorted: Float64Array): number {
  return ((sorted[(sorted.length - 1) >> 1] ?? NaN) + (sorted[sorted.length >> 1] ?? NaN)) / 2;
}
