import { statSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import type { SpawnOptions } from "../worker/spawn-options.js";

const REFUSED = {
  python: "Pyodide brings its own interpreter",
  transport: "its calls travel between threads",
  sharedAllocator: "its tensors are always copied",
  preload: "Pyodide cannot fork",
  threads: "Pyodide has one thread",
  cudaVisibleDevices: "Pyodide has no GPU",
  maxMemory: "its memory cannot be told from Node's",
};

/** Refuses the options, of a worker or of a pool, that Pyodide cannot honour. */
export function checkPyodideOptions(options: Pick<SpawnOptions, "arrays">): void {
  for (const [name, reason] of Object.entries(REFUSED)) {
    if (Reflect.get(options, name) === undefined) continue;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `${name} does not go with runtime: "pyodide": ${reason}.`);
  }
  if ((options.arrays ?? "numpy") !== "numpy") throw invalidArgument("arrays", '"numpy" in Pyodide', options.arrays);
}

/** Gives what `loadPackage` takes: names, URLs, and the absolute paths of wheels that exist. */
export function resolvePackages(packages: unknown, cwd: string): string[] {
  if (!Array.isArray(packages)) throw invalidArgument("packages", 'an array such as ["numpy"]', packages);
  return Array.from(packages, (item: unknown, index) => {
    const name = `packages[${index}]`;
    if (typeof item === "string" && item.endsWith(".whl") && !item.includes("\0")) {
      if (/^https?:\/\//.test(item)) return item;
      const path = item.startsWith("file:") ? fileURLToPath(item) : resolve(cwd, item);
      if (statSync(path, { throwIfNoEntry: false })?.isFile()) return path;
      throw invalidArgument(name, "a wheel that exists", path);
    }
    if (typeof item === "string" && /^\w[\w.-]*$/.test(item)) return item;
    throw invalidArgument(name, "the name of one of Pyodide's packages, with no version, or a .whl file", item);
  });
}

/** Node's variables with `given` on top, less those that would lead Pyodide to the machine's own libraries. */
export function environmentFor(given: NodeJS.ProcessEnv = {}): Record<string, string> {
  const all = { ...process.env, PYTHONPATH: undefined, ...given, LD_LIBRARY_PATH: undefined };
  const entries = Object.entries<unknown>(all).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

export function findPyodide(): string {
  try {
    return createRequire(import.meta.url).resolve("pyodide/pyodide.mjs");
  } catch (cause) {
    const message = 'runtime: "pyodide" needs the package pyodide. Run: npm install pyodide@314';
    throw new TensorspanError("ERR_MISSING_MODULE", message, { cause });
  }
}
