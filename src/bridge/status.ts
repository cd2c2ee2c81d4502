import { StatusField } from "../protocol.js";

/** Three numbers that the host and a worker share. They need no message, so they work while Python holds the GIL. */
export interface Status {
  /** The id of the call that has the worker's main thread, or 0. */
  readonly running: number;
  /** The highest id that the worker has started from its queue. Calls made inside a callback pass that queue. */
  readonly lastStarted: number;
  /** Follows each cancel that is sent. The worker starts no call until it has read as many as were counted. */
  countCancel(): void;
}

const STATUS_LENGTH = Object.keys(StatusField).length;

/** A status in a typed array, which a worker in another thread can share. */
export class ArrayStatus implements Status {
  readonly numbers = new Float64Array(new SharedArrayBuffer(STATUS_LENGTH * Float64Array.BYTES_PER_ELEMENT));

  get running(): number {
    return this.numbers[StatusField.running]!;
  }

  get lastStarted(): number {
    return this.numbers[StatusField.lastStarted]!;
  }

  countCancel(): void {
    this.numbers[StatusField.cancelsSent]!++;
  }
}
