const TICK_MS = 50;

export interface StartLimit {
  /** Milliseconds that the start may take. */
  timeout: number;
  /** Whether the time that is passing now counts. By default all of it does. */
  isCounting?(): boolean;
  /** Ends the worker, which makes its start fail. */
  kill(): void;
  /** The error for a start that took too long. `cause` is what the kill made it fail with. */
  timedOut(cause: unknown): Error;
}

/** Settles as `starting` does, but kills a worker that takes too long to start, and then says so. */
export async function limitStart<T>(starting: Promise<T>, limit: StartLimit): Promise<T> {
  // Counting ticks, unlike one timer, does not blame the worker for time in which this process was too busy to listen.
  let waited = 0;
  const timer = setInterval(() => {
    if (limit.isCounting?.() ?? true) waited += TICK_MS;
    if (waited > limit.timeout) limit.kill();
  }, TICK_MS);
  try {
    return await starting;
  } catch (cause) {
    throw waited > limit.timeout ? limit.timedOut(cause) : cause;
  } finally {
    clearInterval(timer);
  }
}
