import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";

/** Refuses a `maxMemory` that this system could not enforce. */
export function checkMemoryLimit(maxMemory: number): void {
  if (maxMemory === Infinity || addon.systemFeatures().memoryAccounting) return;
  const message =
    "Cannot use maxMemory, since tensorspan cannot measure a worker's memory on this system. Use maxCalls.";
  throw new TensorspanError("ERR_UNSUPPORTED", message);
}

/** Watches the memory that a process has written and no other maps, which is what ending it would give back. */
export class MemoryGauge {
  readonly #pid: number;
  #sharedBytes = 0;

  constructor(pid: number) {
    this.#pid = pid;
  }

  /** False once the process has ended, which its session reports. */
  exceeds(limit: number): boolean {
    if (limit === Infinity) return false;
    // The exact figure takes a walk of the page tables, so it is read only when the cheap one could be over.
    const resident = addon.residentMemoryOf(this.#pid);
    if (resident === null || resident - this.#sharedBytes <= limit) return false;
    const exclusive = addon.exclusiveMemoryOf(this.#pid);
    if (exclusive === null) return false;
    this.#sharedBytes = resident - exclusive;
    return exclusive > limit;
  }
}
