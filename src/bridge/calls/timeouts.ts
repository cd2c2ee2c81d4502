import { inNextSlice, isSliceOver, onceAfterTurn } from "../../event-loop.js";
import { outsideScopes } from "../../import-time.js";
import { LinkedList } from "../../linked-list.js";

const queues = new Map<number, TimeoutQueue>();

/** The timeouts of one length. They pass in the order in which they started, so one timer serves them all. */
class TimeoutQueue {
  readonly #length: number;
  readonly #timeouts = new LinkedList<{ deadline: number; expire: () => void }>();
  #timer: NodeJS.Timeout | undefined;
  /** The deadline for which the timer was set. The timer decides when that has passed, as it would for one call. */
  #timerDeadline = 0;

  constructor(length: number) {
    this.#length = length;
  }

  add(expire: () => void): () => void {
    const deadline = performance.now() + this.#length;
    const link = this.#timeouts.add({ deadline, expire });
    if (!this.#timer) this.#setTimer(deadline, this.#length);
    return () => {
      if (this.#timeouts.remove(link) && this.#timeouts.size === 0) this.#endSoon();
    };
  }

  #setTimer(deadline: number, milliseconds: number): void {
    this.#timerDeadline = deadline;
    // A timer that started in a request's async context would keep that context alive.
    this.#timer = outsideScopes.runInAsyncScope(() => setTimeout(this.#expire, milliseconds));
  }

  readonly #expire = (): void => {
    const now = Math.max(performance.now(), this.#timerDeadline);
    for (let count = 0; this.#timeouts.first; count++) {
      const { deadline } = this.#timeouts.first.value;
      if (deadline > now) return this.#setTimer(deadline, Math.ceil(deadline - now));
      if (count > 0 && isSliceOver()) return inNextSlice(this.#expire);
      this.#timeouts.shift()!.expire();
    }
    this.#end();
  };

  readonly #endSoon = onceAfterTurn(() => {
    if (this.#timeouts.size === 0) this.#end();
  });

  #end(): void {
    clearTimeout(this.#timer);
    if (queues.get(this.#length) === this) queues.delete(this.#length);
  }
}

/** Calls `expire` after `milliseconds`, and keeps Node alive until then. Returns the function that undoes this. */
export function startTimeout(milliseconds: number, expire: () => void): () => void {
  const length = Math.ceil(milliseconds);
  let queue = queues.get(length);
  if (!queue) queues.set(length, (queue = new TimeoutQueue(length)));
  return queue.add(expire);
}
