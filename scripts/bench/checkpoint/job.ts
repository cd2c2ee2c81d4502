import { fileURLToPath } from "node:url";

export const MiB: number = 2 ** 20;

/** `count` square matrices of float32, whose elements lie one after another in the file `path`. */
export interface Weights {
  path: string;
  count: number;
  side: number;
}

export interface SaveOptions {
  version?: string;
  alignment?: number;
  checksum?: "crc32";
}

/** What one contender does. python/player.py takes it as JSON, with a class of python/libraries.py as `library`. */
export interface Job {
  /** `read` is `load` with default options, and with no mapping of the file left in its result. */
  action: "load" | "read" | "save" | "verify" | "open";
  weights: Weights;
  /** The file to read, or to write. */
  path: string;
  sync?: boolean;
  /** Saves transposed views. */
  strided?: boolean;
  /** For tensorspan's `save`. */
  options?: SaveOptions;
  /** Spreads the tensors over a thread for each core. */
  threads?: boolean;
}

export function nameOf(index: number): string {
  return `model.layers.${String(index).padStart(5, "0")}.weight`;
}

export function pythonFile(name: string): string {
  return fileURLToPath(new URL(`python/${name}`, import.meta.url));
}
