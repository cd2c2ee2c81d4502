import { onAbort } from "../../abort.js";

/** The session whose worker has an iterator. */
export interface StreamHost {
  /** Tells the worker, ahead of any calls that wait, that nobody will read on through this reference. */
  leave(reference: number): void;
}

/**
 * The reading of a Python iterator through one handle. When the reader leaves before the end, the worker is told, so that
 * `tensorspan.cancelled()` becomes true for the threads that produce the items.
 */
export class Stream {
  /** Whether Python was given the handle, and so may go on reading after the handle has been released. */
  isPassedOn = false;
  /** Runs once, when the iterator has ended or its reader has left. */
  onEnd: (() => void) | undefined;
  #host: StreamHost | undefined;
  readonly #reference: number;
  /** A strong reference would keep the signal's other listeners alive, and any handle that they refer to. */
  #listener: WeakRef<{ remove(): void }> | undefined;

  /** `signal` is that of the call that returned the iterator. */
  constructor(host: StreamHost, reference: number, signal: AbortSignal | undefined) {
    this.#host = host;
    this.#reference = reference;
    if (signal) this.leaveOn(signal);
  }

  /** Has the reader leave when `signal` aborts, and no longer when any earlier signal does. */
  leaveOn(signal: AbortSignal): void {
    this.#listener?.deref()?.remove();
    const listener = { leave: () => this.leave(), remove: onAbort(signal, () => listener.leave()) };
    this.#listener = new WeakRef(listener);
  }

  /** The iterator has no more items. */
  end(): void {
    if (!this.#host) return;
    this.#host = undefined;
    this.#listener?.deref()?.remove();
    this.onEnd?.();
  }

  leave(): void {
    this.#host?.leave(this.#reference);
    this.end();
  }

  /** Closing a generator tells its threads too. So the worker's second thread is woken only if the close has to wait. */
  leaveUnlessClosed(closed: Promise<unknown>): void {
    const late = setImmediate(() => this.leave());
    const spare = (): void => {
      clearImmediate(late);
      this.end();
    };
    closed.then(spare, () => {});
  }

  /** The handle has been disposed or collected. */
  release(): void {
    if (this.isPassedOn) this.end();
    else this.leave();
  }
}
