/** Gathers the times of each operation over all turns. */
export class Medians {
  readonly #times = new Map<string, number[]>();

  /** Takes one turn's times. Gives the harness one sample for it: the sum of its medians. */
  add(turn: Record<string, number[]>): number[] {
    for (const [name, times] of Object.entries(turn)) this.#times.set(name, times.concat(this.#times.get(name) ?? []));
    return [Object.values(turn).reduce((sum, times) => sum + median(times), 0)];
  }

  figures(): Record<string, number> {
    return Object.fromEntries([...this.#times].map(([name, times]) => [name, median(times)]));
  }
}

function median(times: readonly number[]): number {
  return times.toSorted((a, b) => a - b)[times.length >> 1] ?? NaN;
}
