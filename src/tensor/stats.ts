import { addon } from "../native/addon.js";
import type { MemoryStats } from "../native/memory.js";

const copied = { count: 0, bytes: 0 };

/** Counts a copy of tensor data that the addon does not count. */
export function countCopy(bytes: number): void {
  copied.count++;
  copied.bytes += bytes;
}

/**
 * This process's use of tensor memory.
 *
 * @example
 * const before = stats().copiedBytes;
 * await model.predict(batch);
 * console.log(stats().copiedBytes - before);
 */
export function stats(): MemoryStats {
  const figures = addon.memoryStats();
  figures.copies += copied.count;
  figures.copiedBytes += copied.bytes;
  return figures;
}
