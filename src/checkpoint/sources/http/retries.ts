import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TensorspanError } from "../../../errors.js";
import { cannotRead, codeOf } from "../range-file.js";

const MOST_RETRIES = 8;
const FIRST_DELAY_MS = 20;
/** No try starts this long after the last progress. */
const PATIENCE_MS = 60_000;

const PASSING_CODES = new Set<unknown>([
  "EAI_AGAIN",
  "ECONNABORTED",
  "ECONNREFUSED",
  "ECONNRESET",
  "EHOSTUNREACH",
  "ENETUNREACH",
  "EPIPE",
  "ETIMEDOUT",
]);

/** A failure that another try may not meet. `error` is for the user, once the tries have run out. */
export class PassingFailure extends Error {
  readonly error: TensorspanError;
  readonly leastDelayMs: number;

  constructor(error: TensorspanError, leastDelayMs = 0) {
    super(error.message);
    this.error = error;
    this.leastDelayMs = leastDelayMs;
  }
}

function classify(name: string, thrown: unknown): PassingFailure {
  if (thrown instanceof PassingFailure) return thrown;
  if (thrown instanceof TensorspanError) throw thrown;
  // Trying each address of a host gives one error with no message.
  const cause: unknown = thrown instanceof AggregateError ? thrown.errors[0] : thrown;
  const error = cannotRead(name, messageOf(cause).trim(), codeOf(cause));
  if (!PASSING_CODES.has(codeOf(cause))) throw error;
  return new PassingFailure(error);
}

/** Repeats `attempt` after passing failures, with growing delays. An attempt that calls `advanced` starts the count anew. */
export async function withRetries<T>(
  name: string,
  signal: AbortSignal,
  attempt: (advanced: () => void) => Promise<T>,
): Promise<T> {
  let retries = 0;
  let since = performance.now();
  const advanced = (): void => {
    retries = 0;
    since = performance.now();
  };
  for (;;) {
    try {
      return await attempt(advanced);
    } catch (thrown) {
      signal.throwIfAborted();
      const { error, leastDelayMs } = classify(name, thrown);
      const delay = Math.max(leastDelayMs, FIRST_DELAY_MS * 2 ** retries * (0.5 + Math.random() / 2));
      if (++retries > MOST_RETRIES || performance.now() + delay > since + PATIENCE_MS) throw error;
      await sleep(delay, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }
}
