import { readFileSync } from "node:fs";

function readBytes(pid: number, file: string, field: string): number {
  const kibibytes = new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/${file}`, "latin1"))?.[1];
  return Number(kibibytes ?? 0) * 1024;
}

/** Watches the memory that a process has written and no other maps, which is what ending it would give back. */
export class MemoryGauge {
  readonly #pid: number;
  #sharedBytes = 0;

  constructor(pid: number) {
    this.#pid = pid;
  }

  exceeds(limit: number): boolean {
    if (limit === Infinity) return false;
    try {
      // The exact figure takes a walk of the page tables, so it is read only when the cheap one could be over.
      const resident = readBytes(this.#pid, "status", "VmRSS");
      if (resident - this.#sharedBytes <= limit) return false;
      const own = readBytes(this.#pid, "smaps_rollup", "Private_Dirty");
      this.#sharedBytes = resident - own;
      return own > limit;
    } catch {
      // The process has ended, which its session reports.
      return false;
    }
  }
}
