export interface Ranked {
  readonly priority: number;
  /** Older calls have lower serials. */
  readonly serial: number;
}

interface Queueable extends Ranked {
  withdraw: (() => void) | undefined;
}

interface Entry<Call> {
  readonly call: Call;
  position: number;
}

/** Whether `call` starts before `other`: the higher priority does, and then the older. */
export function precedes(call: Ranked, other: Ranked): boolean {
  return call.priority === other.priority ? call.serial < other.serial : call.priority > other.priority;
}

/** Waiting calls in a binary heap, from which any of them can leave in logarithmic time. */
export class CallQueue<Call extends Queueable> {
  readonly #heap: Entry<Call>[] = [];

  get size(): number {
    return this.#heap.length;
  }

  get first(): Call | undefined {
    return this.#heap[0]?.call;
  }

  /** The calls, in no order. */
  list(): Call[] {
    return this.#heap.map(({ call }) => call);
  }

  /** Adds a call and sets its `withdraw`. A call that comes back from a worker gets its old position. */
  add(call: Call): void {
    const entry = { call, position: 0 };
    this.#place(entry, this.#heap.length);
    call.withdraw = () => {
      call.withdraw = undefined;
      const last = this.#heap.pop()!;
      if (last !== entry) this.#place(last, entry.position);
    };
  }

  /** Puts `entry` in the gap at `gap`, or as far above or below it as the order needs. */
  #place(entry: Entry<Call>, gap: number): void {
    const heap = this.#heap;
    let position = gap;
    while (position > 0 && precedes(entry.call, heap[(position - 1) >> 1]!.call)) {
      position = this.#move((position - 1) >> 1, position);
    }
    for (let child = 2 * position + 1; position >= gap && child < heap.length; child = 2 * position + 1) {
      if (child + 1 < heap.length && precedes(heap[child + 1]!.call, heap[child]!.call)) child++;
      if (!precedes(heap[child]!.call, entry.call)) break;
      position = this.#move(child, position);
    }
    heap[position] = entry;
    entry.position = position;
  }

  /** Moves an entry into a gap, and returns the gap that it leaves. */
  #move(from: number, gap: number): number {
    (this.#heap[gap] = this.#heap[from]!).position = gap;
    return from;
  }
}
