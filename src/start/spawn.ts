import { checkFlag, checkOptions, invalidArgument } from "../arguments.js";
import { checkArrays, checkDelay } from "../bridge/calls/options.js";
import { spawnProcess } from "../local/spawn.js";
import { checkPyodideOptions } from "../pyodide/options.js";
import { spawnPyodide } from "../pyodide/spawn.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { type PythonWorker, toPythonWorker } from "../worker/python-worker.js";
import type { SpawnOptions } from "../worker/spawn-options.js";

export const SPAWN_OPTIONS = [
  "runtime",
  "python",
  "packages",
  "cwd",
  "env",
  "arrays",
  "gracePeriod",
  "startTimeout",
  "stdout",
  "stderr",
  "onLog",
  "transport",
  "sharedAllocator",
];

export function checkSpawnOptions(options: SpawnOptions): void {
  checkOptions("options", options, SPAWN_OPTIONS);
  const { runtime = "cpython" } = options;
  if (runtime === "pyodide") checkPyodideOptions(options);
  else if (runtime !== "cpython") throw invalidArgument("runtime", '"cpython" or "pyodide"', runtime);
  checkArrays(options.arrays);
  checkDelay("gracePeriod", options.gracePeriod);
  checkDelay("startTimeout", options.startTimeout);
  checkFlag("sharedAllocator", options.sharedAllocator, true);
  if (options.env !== undefined && (typeof options.env !== "object" || options.env === null)) {
    throw invalidArgument("env", "an object", options.env);
  }
  if (options.onLog !== undefined && typeof options.onLog !== "function") {
    throw invalidArgument("onLog", "a function", options.onLog);
  }
  for (const name of ["stdout", "stderr"] as const) {
    const target = options[name];
    if (
      target !== undefined &&
      target !== "ignore" &&
      (typeof target?.write !== "function" || !("writable" in target))
    ) {
      throw invalidArgument(name, 'a writable stream or "ignore"', target);
    }
  }
}

/** Starts a worker of the kind that `options` ask for. They have been checked. */
export function spawnWorker(options: SpawnOptions): Promise<StartedWorker> {
  return options.runtime === "pyodide" ? spawnPyodide(options) : spawnProcess(options);
}

/** Does the work of `spawn` in index.ts. */
export async function spawn(options: SpawnOptions): Promise<PythonWorker> {
  checkSpawnOptions(options);
  return toPythonWorker(await spawnWorker(options));
}
