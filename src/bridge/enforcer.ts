import { addon } from "../native/addon.js";
import { type Tensor, zeros } from "../tensor/index.js";
import { idOf, retain } from "../tensor/internal.js";
import { countAsOverhead } from "../tensor/stats.js";

const CHECK_MS = 50;

/**
 * The figures of a status: the id of the running call, which the worker writes; the number of cancels sent, which it
 * reads before starting one; and the highest id that it has started. None needs a message, and so none needs the GIL for
 * another thread.
 */
const [RUNNING, CANCELS_SENT, LAST_STARTED] = [0, 1, 2];

/**
 * Ends a worker that goes on running a cancelled call. Only time in which that very call has the main thread counts, so
 * cancelling a call that waits behind a long one harms nothing.
 */
export class Enforcer {
  /** Holds the figures: a tensor, unless the worker was given them in another way. */
  readonly #figures: Tensor<"float64"> | Float64Array;
  /** For each cancelled call, the time for which it has been seen running. */
  readonly #overdue = new Map<number, number>();
  readonly #gracePeriod: number;
  readonly #kill: (call: number) => void;
  #cancelsSent = 0;
  #isClosed = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(gracePeriod: number, kill: (call: number) => void, figures?: Float64Array) {
    if (figures) {
      this.#figures = figures;
    } else {
      using status = zeros([3], { dtype: "float64" });
      this.#figures = retain(status);
      countAsOverhead(1, status.byteLength);
    }
    this.#gracePeriod = gracePeriod;
    this.#kill = kill;
  }

  get status(): Tensor<"float64"> | undefined {
    return this.#figures instanceof Float64Array ? undefined : this.#figures;
  }

  /** Goes with each cancel that is sent. */
  watch(call: number): void {
    if (this.#isClosed) return;
    if (this.#figures instanceof Float64Array) this.#figures[CANCELS_SENT] = ++this.#cancelsSent;
    else addon.statusWrite(idOf(this.#figures), CANCELS_SENT, ++this.#cancelsSent);
    if (this.#gracePeriod === Infinity) return;
    this.#overdue.set(call, 0);
    this.#timer ??= setInterval(() => this.#check(), CHECK_MS).unref();
  }

  /** Calls made inside a callback do not count, since they pass the queue. Once closed, any call may have started. */
  get lastStarted(): number {
    return this.#isClosed ? Infinity : this.#read(LAST_STARTED);
  }

  forget(call: number): void {
    this.#overdue.delete(call);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#isClosed = true;
    if (!this.status) return;
    countAsOverhead(-1, -this.status.byteLength);
    this.status.dispose();
  }

  #read(index: number): number {
    return this.#figures instanceof Float64Array ? this.#figures[index]! : addon.statusRead(idOf(this.#figures), index);
  }

  #check(): void {
    if (this.#overdue.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    const call = this.#read(RUNNING);
    const elapsed = this.#overdue.get(call);
    if (elapsed === undefined) return;
    if (elapsed >= this.#gracePeriod) this.#kill(call);
    else this.#overdue.set(call, elapsed + CHECK_MS);
  }
}
