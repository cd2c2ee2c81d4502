import { StatusField } from "../protocol.js";
import type { Tensor } from "../tensor/index.js";

/** Three numbers that the host and a worker share. They need no message, so they work while Python holds the GIL. */
export interface Status {
  /** The id of the call that has the worker's main thread, or 0. */
  readonly running: number;
  /** The highest id that the worker has started from its queue. Calls made inside a callback pass that queue. */
  readonly lastStarted: number;
  /** The tensor that HELLO carries, for a worker that gets the status in that way. */
  readonly tensor?: Tensor;
  /** The worker starts no call until it has read this many cancels. */
  setCancelsSent(count: number): void;
  close(): void;
}

export const STATUS_LENGTH = Object.keys(StatusField).length;

/** A status in a typed array, which a worker in another thread can share. */
export class ArrayStatus implements Status {
  readonly numbers = new Float64Array(new SharedArrayBuffer(STATUS_LENGTH * Float64Array.BYTES_PER_ELEMENT));

  get running(): number {
    return this.numbers[StatusField.running]!;
  }

  get lastStarted(): number {
    return this.numbers[StatusField.lastStarted]!;
  }

  setCancelsSent(count: number): void {
    this.numbers[StatusField.cancelsSent] = count;
  }

  close(): void {}
}
