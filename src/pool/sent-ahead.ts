import type { PendingCall } from "../bridge/worker-calls.js";
import type { PoolCall } from "./pool-call.js";

const MOST_CALLS = 64;
const FIRST_WINDOW = 16;

export interface AheadCall {
  readonly call: PoolCall;
  readonly id: number;
  /** The id of the call that it follows. */
  readonly follows: number;
  readonly pending: PendingCall;
}

/**
 * The calls that a worker has been sent before it has room for them, so that it need not wait for Node between calls.
 * They still count as queued: the pool can recall any that the worker has not started, with no help from the worker.
 */
export class SentAhead {
  /** The calls that wait for an earlier one, in order. */
  readonly waiting: AheadCall[] = [];
  /** The call whose turn has come, though the worker may not have started it. */
  #current: AheadCall | undefined;
  /** The calls up to this id are known to have started. */
  #started = 0;
  /** How many calls may wait. It shrinks by those recalled and grows by one for each answer, which bounds the waste. */
  #window = FIRST_WINDOW;
  readonly #recall: (last: number) => number;

  /** `recall` is as in `Supervisor`. */
  constructor(recall: (last: number) => number) {
    this.#recall = recall;
  }

  get hasRoom(): boolean {
    return this.waiting.length < this.#window;
  }

  /** The last of the waiting calls, if it may still be there to recall. */
  get last(): PoolCall | undefined {
    const last = this.waiting.at(-1);
    return last && last.id > this.#started ? last.call : undefined;
  }

  /** The first waiting call that another worker could run in this one's place. */
  get firstMovable(): PoolCall | undefined {
    for (const { id, call } of this.waiting) {
      if (id > this.#started && !call.isSettled && !call.request.requiredWorker) return call;
    }
    return undefined;
  }

  /** Notes that the worker has answered the call that the first of these follows. */
  advance(): void {
    this.#current = this.waiting.shift();
    if (this.#window < MOST_CALLS) this.#window++;
  }

  /** Gives the calls that will now never run in this worker, in order. */
  recall(): AheadCall[] {
    const last = this.waiting.at(-1) ?? this.#current;
    if (!last || last.id <= this.#started) return [];
    const started = this.#recall(last.id);
    this.#started = last.id;
    const first = this.waiting.findIndex(({ id }) => id > started);
    const recalled = first < 0 ? [] : this.waiting.splice(first);
    if (this.#current && this.#current.id > started) recalled.unshift(this.#current);
    if (recalled[0] === this.#current) this.#current = undefined;
    this.#window = Math.max(0, this.#window - recalled.length);
    for (const { pending } of recalled) pending.isRecalled = true;
    return recalled;
  }
}
