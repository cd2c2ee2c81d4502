// The loop of a contender that times several synchronous operations apart. python/timed_script.py has its twin.

/** Repeats each of `calls` by itself, for an equal share of `seconds`. Each time includes freeing the call's result. */
export function timeEach(calls: Record<string, () => { dispose(): void }>, seconds: number): Record<string, number[]> {
  const entries = Object.entries(calls);
  return Object.fromEntries(entries.map(([name, call]) => [name, repeat(call, seconds / entries.length)]));
}

function repeat(call: () => { dispose(): void }, seconds: number): number[] {
  const times: number[] = [];
  for (const deadline = performance.now() + seconds * 1000; ;) {
    const start = performance.now();
    call().dispose();
    const end = performance.now();
    times.push((end - start) / 1000);
    if (end >= deadline) return times;
  }
}
