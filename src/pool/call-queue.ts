import { type Link, LinkedList } from "../linked-list.js";

interface Queueable {
  /** Older calls have lower serials. */
  readonly serial: number;
  withdraw: (() => void) | undefined;
}

/** Waiting calls, oldest first. Any of them can leave in constant time. */
export class CallQueue<Call extends Queueable> {
  readonly #calls = new LinkedList<Call>();
  /** A dead worker's calls come back oldest first, so the search for each one's position starts at the one before. */
  #lastReturned: Link<Call> | undefined;

  get size(): number {
    return this.#calls.size;
  }

  get first(): Call | undefined {
    return this.#calls.first?.value;
  }

  /** Adds a call and sets its `withdraw`. A call that comes back from a dead worker gets its old position. */
  add(call: Call): void {
    const isNewest = call.serial > (this.#calls.last?.value.serial ?? 0);
    const link = isNewest ? this.#calls.add(call) : this.#putBack(call);
    call.withdraw = () => {
      call.withdraw = undefined;
      this.#calls.remove(link);
      if (this.#lastReturned === link) this.#lastReturned = undefined;
    };
  }

  #putBack(call: Call): Link<Call> {
    const last = this.#lastReturned;
    let next = last && last.value.serial < call.serial ? last : this.#calls.first;
    while (next && next.value.serial < call.serial) next = next.next;
    return (this.#lastReturned = this.#calls.add(call, next));
  }
}
