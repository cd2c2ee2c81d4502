import type { Comparison, Outcome, Results, Statistics, Target } from "./types.js";

/** For an amount that is counted once, such as copies or memory, and so has no noise. */
export function atMost(limit: number, name: string, measured: number, unit: string): Target {
  return { name, measured, relation: "at most", limit, unit };
}

export function under(limit: number, name: string, measured: number, unit: string): Target {
  return { name, measured, relation: "under", limit, unit };
}

/** Our time is at most `limit` times the peer's. */
export function timeAtMost(limit: number, name: string, { ratio, ...rest }: Comparison): Target {
  return { ...atMost(limit, name, ratio, "×"), ...rest };
}

export function timeUnder(limit: number, name: string, { ratio, ...rest }: Comparison): Target {
  return { ...under(limit, name, ratio, "×"), ...rest };
}

/** The peer's time is at least `limit` times ours. */
export function speedAtLeast(limit: number, name: string, { ratio, ...rest }: Comparison): Target {
  return { name, measured: 1 / ratio, relation: "at least", limit, unit: "×", ...rest };
}

/** Compares two contenders' medians, or those of one `operation` of each. */
export function compare(results: Results, ours: string, peer: string, operation?: string): Comparison {
  const [a, b] = [statistics(results, ours, operation), statistics(results, peer, operation)];
  const noise = a?.noise === undefined || b?.noise === undefined ? undefined : a.noise + b.noise;
  return { ours, peer, operation, ratio: (a?.median ?? NaN) / (b?.median ?? NaN), noise };
}

/** Whether `ratio` is too near to `other` for the run to tell them apart. With no measured noise, nothing is. */
export function isTie(ratio: number, other: number, noise: number | undefined): boolean {
  return Math.max(ratio / other, other / ratio) < 1 + (noise ?? 0);
}

export function verdict({ measured, relation, limit, noise }: Target): "met" | "tie" | "MISSED" | "not measured" {
  if (Number.isNaN(measured)) return "not measured";
  if (noise && isTie(measured, limit, noise)) return "tie";
  const isMet = { "at most": measured <= limit, "at least": measured >= limit, under: measured < limit }[relation];
  return isMet ? "met" : "MISSED";
}

export function passesStrictRun(target: Target): boolean {
  return ["met", "tie"].includes(verdict(target));
}

/** Each pair of contenders that a case compares, with a target or without, once. */
export function comparisonsOf({ results, targets, pairs = [] }: Outcome): Comparison[] {
  const judged = targets.flatMap(({ ours, peer, operation, measured, relation, noise }) =>
    ours && peer ? [{ ours, peer, operation, ratio: relation === "at least" ? 1 / measured : measured, noise }] : [],
  );
  const all = [...judged, ...(results ? pairs.map(([ours, peer]) => compare(results, ours, peer)) : [])];
  const key = ({ ours, peer, operation }: Comparison): string => JSON.stringify([ours, peer, operation]);
  return all.filter((each, i) => !Number.isNaN(each.ratio) && all.findIndex((other) => key(other) === key(each)) === i);
}

/** The comparisons in which another library is faster by more than the noise. */
export function lossesOf(outcome: Outcome): Comparison[] {
  return comparisonsOf(outcome).filter(
    ({ peer, ratio, noise }) => !isOurs(peer) && ratio > 1 && !isTie(ratio, 1, noise),
  );
}

export function isOurs(contender: string): boolean {
  return contender.startsWith("tensorspan");
}

export function median(results: Results, name: string, operation?: string): number {
  return statistics(results, name, operation)?.median ?? NaN;
}

export function counter(results: Results, name: string, key: string): number {
  return results.timings.get(name)?.counters?.[key] ?? NaN;
}

export function figure(results: Results, name: string, key: string): number {
  return results.timings.get(name)?.figures?.[key] ?? NaN;
}

/** The fastest of `names`. Its label also names any of them that has no figure, since that one might have won. */
export function best(results: Results, names: readonly string[]): { name: string; label: string } {
  const timed = names.filter((name) => results.timings.has(name));
  const [winner] = timed.toSorted((a, b) => median(results, a) - median(results, b));
  if (winner === undefined) return { name: "none ran", label: "none ran" };
  const missing = names.filter((name) => !timed.includes(name) && results.absences.get(name)?.failed !== false);
  return { name: winner, label: missing.length > 0 ? `${winner}; without ${missing.join(", ")}` : winner };
}

function statistics(results: Results, name: string, operation: string | undefined): Statistics | undefined {
  const timing = results.timings.get(name);
  return operation === undefined ? timing : timing?.byOperation?.[operation];
}
