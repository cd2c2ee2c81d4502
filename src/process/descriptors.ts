import { addon } from "../native/addon.js";

/** More than starting a process or connecting to it takes. */
const SPARE_PIPES = 16;

/**
 * Throws `ERR_SYSTEM` unless some descriptors are free. Without them, execa leaves an error event that nobody can listen
 * to, and ZeroMQ aborts or never connects.
 */
export function checkSpareDescriptors(): void {
  const opened: number[] = [];
  try {
    for (let i = 0; i < SPARE_PIPES; i++) opened.push(...addon.openPipe());
  } finally {
    for (const fd of opened) addon.closeDescriptor(fd);
  }
}
