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
  /** The figures at the last exact reading. */
  #last = { resident: 0, faulted: 0, exclusive: 0 };

  constructor(pid: number) {
    this.#pid = pid;
  }

  /** False once the process has ended, which its session reports. */
  exceeds(limit: number): boolean {
    if (limit === Infinity) return false;
    // The exact figure takes a walk of the page tables, so it is read only when the cheap ones allow an excess.
    const resident = addon.residentMemoryOf(this.#pid);
    if (resident === null || resident <= limit) return false;
    // A write to a page that the worker shares with its template shows only as a fault.
    const faulted = addon.faultedMemoryOf(this.#pid) ?? 0;
    const last = this.#last;
    if (last.exclusive + Math.max(resident - last.resident, faulted - last.faulted) <= limit) return false;
    const exclusive = addon.exclusiveMemoryOf(this.#pid);
    if (exclusive === null) return false;
    this.#last = { resident, faulted, exclusive };
    return exclusive > limit;
  }
}
