import { type Link, LinkedList } from "../linked-list.js";
import type { Transport } from "./transport.js";
import type { PendingCall } from "./worker-calls.js";

/** The calls that a worker has been sent and has yet to answer. They keep Node alive while anyone waits for one. */
export class PendingCalls {
  /** How many calls the worker has answered. */
  answered = 0;
  readonly #transport: Pick<Transport, "setBusy">;
  readonly #calls = new Map<number, Link<PendingCall>>();
  #oldestFirst = new LinkedList<PendingCall>();
  /** The calls that nobody waits for. They may never end, so they do not keep Node alive. */
  readonly #unawaited = new Set<number>();

  constructor(transport: Pick<Transport, "setBusy">) {
    this.#transport = transport;
  }

  get size(): number {
    return this.#calls.size;
  }

  /** The id of the oldest call, or 0. */
  get oldestId(): number {
    return this.#calls.keys().next().value ?? 0;
  }

  *[Symbol.iterator](): Generator<[number, PendingCall]> {
    for (const [id, { value }] of this.#calls) yield [id, value];
  }

  get(id: number): PendingCall | undefined {
    return this.#calls.get(id)?.value;
  }

  add(id: number, call: PendingCall): void {
    this.#calls.set(id, this.#oldestFirst.add(call));
    if (this.#calls.size === this.#unawaited.size + 1) this.#transport.setBusy(true);
  }

  stopAwaiting(id: number): void {
    if (this.#unawaited.add(id).size === this.#calls.size) this.#transport.setBusy(false);
  }

  /** Removes and returns a call that the worker has answered. */
  take(id: number): PendingCall | undefined {
    const link = this.#calls.get(id);
    if (!link) return undefined;
    this.answered++;
    this.#calls.delete(id);
    const call = this.#oldestFirst.take(link);
    if (this.#unawaited.size > 0) this.#unawaited.delete(id);
    if (this.#calls.size === this.#unawaited.size) this.#transport.setBusy(false);
    // A worker starts calls in order, so one that has become the oldest has started.
    const trace = this.#oldestFirst.first?.value.trace;
    if (trace?.isQueued) trace.start();
    return call;
  }

  /** Removes every call, and returns them by id. */
  takeAll(): [number, PendingCall][] {
    const calls = [...this];
    this.#calls.clear();
    this.#oldestFirst = new LinkedList();
    this.#unawaited.clear();
    this.#transport.setBusy(false);
    return calls;
  }
}
