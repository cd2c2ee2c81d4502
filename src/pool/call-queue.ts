interface Queueable {
  /** Older calls have lower serials. */
  readonly serial: number;
  withdraw: (() => void) | undefined;
}

interface Entry<Call> {
  call: Call;
  previous: Entry<Call> | undefined;
  next: Entry<Call> | undefined;
}

/** Waiting calls, oldest first. Any of them can leave in constant time. */
export class CallQueue<Call extends Queueable> {
  size = 0;
  #first: Entry<Call> | undefined;
  #last: Entry<Call> | undefined;

  get first(): Call | undefined {
    return this.#first?.call;
  }

  /** Adds a call and sets its `withdraw`. A call that comes back from a dead worker gets its old position. */
  add(call: Call): void {
    let next = call.serial < (this.#last?.call.serial ?? 0) ? this.#first : undefined;
    while (next && next.call.serial < call.serial) next = next.next;
    const entry: Entry<Call> = { call, previous: next ? next.previous : this.#last, next };
    this.#join(entry.previous, entry);
    this.#join(entry, next);
    this.size++;
    call.withdraw = () => {
      call.withdraw = undefined;
      this.#join(entry.previous, entry.next);
      this.size--;
    };
  }

  #join(previous: Entry<Call> | undefined, next: Entry<Call> | undefined): void {
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
  }
}
