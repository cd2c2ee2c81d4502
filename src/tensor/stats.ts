import { addon } from "../native/addon.js";
import type { MemoryStats } from "../native/memory.js";

const overhead = { tensors: 0, bytes: 0 };

const copied = { count: 0, bytes: 0 };

/** For a copy of tensor data that the addon does not count. */
export function countCopy(bytes: number): void {
  copied.count++;
  copied.bytes += bytes;
}

/** Keeps the library's own tensors out of `stats`, so that a program that has disposed all of its own sees 0. */
export function countAsOverhead(tensors: number, bytes: number): void {
  overhead.tensors += tensors;
  overhead.bytes += bytes;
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
  figures.liveTensors -= overhead.tensors;
  figures.liveBytes -= overhead.bytes;
  figures.copies += copied.count;
  figures.copiedBytes += copied.bytes;
  return figures;
}
