import type { Trace } from "./calls/diagnostics.js";
import type { Transport } from "./transport.js";
import type { PendingCall } from "./worker-calls.js";

/** The calls that a worker has been sent and has yet to answer. They keep Node alive while anyone waits for one. */
export class PendingCalls {
  readonly #transport: Pick<Transport, "setBusy">;
  readonly #calls = new Map<number, PendingCall>();
  /** The calls that nobody waits for. They may never end, so they do not keep Node alive. */
  readonly #unawaited = new Set<number>();
  /** The traces of the calls that are queued in the worker behind others. */
  readonly #queuedTraces = new Map<number, Trace>();

  constructor(transport: Pick<Transport, "setBusy">) {
    this.#transport = transport;
  }

  get size(): number {
    return this.#calls.size;
  }

  get(id: number): PendingCall | undefined {
    return this.#calls.get(id);
  }

  add(id: number, call: PendingCall): void {
    this.#calls.set(id, call);
    if (this.#calls.size === this.#unawaited.size + 1) this.#transport.setBusy(true);
    if (call.trace?.isQueued) this.#queuedTraces.set(id, call.trace);
  }

  stopAwaiting(id: number): void {
    if (this.#unawaited.add(id).size === this.#calls.size) this.#transport.setBusy(false);
  }

  /** Removes a call that the worker has answered. */
  delete(id: number): void {
    this.#calls.delete(id);
    this.#unawaited.delete(id);
    if (this.#calls.size === this.#unawaited.size) this.#transport.setBusy(false);
    if (this.#queuedTraces.size > 0) this.#startNextTrace(id);
  }

  /** Removes every call, and returns them by id. */
  takeAll(): [number, PendingCall][] {
    const calls = [...this.#calls];
    this.#calls.clear();
    this.#unawaited.clear();
    this.#queuedTraces.clear();
    this.#transport.setBusy(false);
    return calls;
  }

  /** A worker starts calls in order, so an answer to the oldest call means that the next one has started. */
  #startNextTrace(answered: number): void {
    this.#queuedTraces.delete(answered);
    const [next] = this.#queuedTraces;
    const [oldest] = this.#calls.keys();
    if (!next || next[0] !== oldest) return;
    next[1].start();
    this.#queuedTraces.delete(oldest);
  }
}
