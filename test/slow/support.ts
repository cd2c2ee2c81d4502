/** Random choices that the seed decides. */
export function seeded(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  function below(bound: number) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * bound);
  }
  return { below, pick: <T>(items: readonly T[]) => items[below(items.length)] };
}
