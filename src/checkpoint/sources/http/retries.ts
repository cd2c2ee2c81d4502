import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TensorspanError } from "../../../errors.js";
import { cannotRead, codeOf } from "../range-file.js";

const MOST_RETRIES = 8;
const FIRST_DELAY_MS = 20;
const LONGEST_DELAY_MS = 2500;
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

/** Repeats one checkpoint's requests after passing failures, with growing delays. */
export class Retries {
  #lastProgress = -Infinity;

  /**
   * Says that some request has got bytes. A failure then does not count, since the server may only be limiting the number
   * of connections.
   */
  noteProgress(): void {
    this.#lastProgress = performance.now();
  }

  /** An attempt that calls `advanced` is repeated after the shortest delay. */
  async run<T>(name: string, signal: AbortSignal, attempt: (advanced: () => void) => Promise<T>): Promise<T> {
    let since = performance.now();
    let failures = 0;
    let longestDelay = FIRST_DELAY_MS;
    const advanced = (): void => {
      this.noteProgress();
      longestDelay = FIRST_DELAY_MS;
    };
    for (;;) {
      try {
        return await attempt(advanced);
      } catch (thrown) {
        signal.throwIfAborted();
        const { error, leastDelayMs } = classify(name, thrown);
        if (this.#lastProgress > since) [since, failures] = [this.#lastProgress, 0];
        const delay = Math.max(leastDelayMs, longestDelay * (0.5 + Math.random() / 2));
        if (++failures > MOST_RETRIES || performance.now() + delay > since + PATIENCE_MS) throw error;
        longestDelay = Math.min(2 * longestDelay, LONGEST_DELAY_MS);
        await sleep(delay, undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    }
  }
}
