import type { Status } from "./status.js";

const CHECK_MS = 50;

/**
 * Reports a cancelled call that the worker goes on running for longer than the grace period. Only time in which that
 * very call has the worker's main thread counts, so cancelling a call that waits behind a long one harms nothing.
 */
export class CancelWatchdog {
  readonly #status: Status;
  readonly #gracePeriod: number;
  readonly #onOverdue: (call: number) => void;
  /** For each cancelled call, the milliseconds for which it has been seen running. */
  readonly #runningTimes = new Map<number, number>();
  #timer: NodeJS.Timeout | undefined;

  constructor(status: Status, gracePeriod: number, onOverdue: (call: number) => void) {
    this.#status = status;
    this.#gracePeriod = gracePeriod;
    this.#onOverdue = onOverdue;
  }

  watch(call: number): void {
    if (this.#gracePeriod === Infinity) return;
    this.#runningTimes.set(call, 0);
    this.#timer ??= setInterval(() => this.#check(), CHECK_MS).unref();
  }

  forget(call: number): void {
    this.#runningTimes.delete(call);
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #check(): void {
    if (this.#runningTimes.size === 0) return this.stop();
    const call = this.#status.running;
    const elapsed = this.#runningTimes.get(call);
    if (elapsed === undefined) return;
    if (elapsed >= this.#gracePeriod) this.#onOverdue(call);
    else this.#runningTimes.set(call, elapsed + CHECK_MS);
  }
}
