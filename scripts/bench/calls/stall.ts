/** The longest time, in seconds, for which a timer of 1 ms could not run until `work` had settled. */
export async function longestStall(work: () => unknown): Promise<number> {
  let [last, longest] = [performance.now(), 0];
  const tick = (): void => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
  };
  const timer = setInterval(tick, 1);
  try {
    await work();
    tick();
  } finally {
    clearInterval(timer);
  }
  return longest / 1000;
}
