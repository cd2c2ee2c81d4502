import type { Results, Target } from "./types.js";

export function atMost(limit: number, name: string, measured: number, unit = "×"): Target {
  return { name, measured, relation: "at most", limit, unit };
}

export function atLeast(limit: number, name: string, measured: number, unit = "×"): Target {
  return { name, measured, relation: "at least", limit, unit };
}

export function under(limit: number, name: string, measured: number, unit = "×"): Target {
  return { name, measured, relation: "under", limit, unit };
}

export function verdict({ measured, relation, limit }: Target): "met" | "MISSED" | "not measured" {
  if (Number.isNaN(measured)) return "not measured";
  const isMet = { "at most": measured <= limit, "at least": measured >= limit, under: measured < limit }[relation];
  return isMet ? "met" : "MISSED";
}

export function median(results: Results, name: string): number {
  return results.timings.get(name)?.median ?? NaN;
}

export function counter(results: Results, name: string, key: string): number {
  return results.timings.get(name)?.counters[key] ?? NaN;
}

export function figure(results: Results, name: string, key: string): number {
  return results.timings.get(name)?.figures[key] ?? NaN;
}

/** The fastest of `names`. Its label owns up to any of them that has no figure, since that one might have won. */
export function best(results: Results, names: readonly string[]): { label: string; median: number } {
  const timed = names.filter((name) => results.timings.has(name));
  const [winner] = timed.toSorted((a, b) => median(results, a) - median(results, b));
  if (winner === undefined) return { label: "none ran", median: NaN };
  const missing = names.filter((name) => !timed.includes(name) && results.absences.get(name)?.failed !== false);
  const label = missing.length > 0 ? `${winner}; without ${missing.join(", ")}` : winner;
  return { label, median: median(results, winner) };
}
