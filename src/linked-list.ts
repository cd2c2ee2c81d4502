/** A value's place in a list. Only the list writes to it. */
export class Link<Value> {
  value: Value;
  previous: Link<Value> | undefined;
  next: Link<Value> | undefined;
  isInList = true;

  constructor(value: Value) {
    this.value = value;
  }
}

/**
 * A list in which each operation takes constant time. A `Set` or a `Map` finds its first entry only by passing all that
 * were deleted before it, and a long array's `shift` moves every item. Also, the tables that a busy `Set` or `Map`
 * outgrows keep what they held alive until a full collection, which for calls means their arguments and results.
 */
export class LinkedList<Value> {
  size = 0;
  first: Link<Value> | undefined;
  last: Link<Value> | undefined;

  /** Adds `value` before `next`, or at the end. */
  add(value: Value, next?: Link<Value>): Link<Value> {
    const link = new Link(value);
    this.#join(next ? next.previous : this.last, link);
    this.#join(link, next);
    this.size++;
    return link;
  }

  /** Returns false for a link that has been removed already. */
  remove(link: Link<Value>): boolean {
    if (!link.isInList) return false;
    this.#join(link.previous, link.next);
    link.previous = link.next = undefined;
    link.isInList = false;
    this.size--;
    return true;
  }

  /** Removes a value and returns it. The link lets go of it, and so may be left in a `Map`'s old table. */
  take(link: Link<Value>): Value {
    const { value } = link;
    this.remove(link);
    link.value = undefined as Value;
    return value;
  }

  *[Symbol.iterator](): Generator<Value> {
    for (let link = this.first; link; link = link.next) yield link.value;
  }

  /** Removes the first value, and returns it. */
  shift(): Value | undefined {
    const { first } = this;
    if (first) this.remove(first);
    return first?.value;
  }

  #join(previous: Link<Value> | undefined, next: Link<Value> | undefined): void {
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
  }
}
