import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidArgument } from "../arguments.js";
import type { ArrayLibrary } from "../bridge/calls/options.js";
import type { LogRecord } from "../bridge/logs.js";
import { nodeFs } from "../on-use.js";
import type { OutputTarget } from "../process/output.js";
import type { InterpreterOptions } from "../setup/interpreter.js";

export interface SpawnOptions extends Omit<InterpreterOptions, "cwd"> {
  /** `"pyodide"` runs Python as WebAssembly in a thread, so none need be installed. The default is `"cpython"`. */
  runtime?: "cpython" | "pyodide" | undefined;
  /** The worker's folder, where `"./file.py"` and the search for `.venv` start. */
  cwd?: string | URL | undefined;
  /** What tensors become in Python, where neither an annotation nor the call says. The default is `"numpy"`. */
  arrays?: ArrayLibrary | undefined;
  /**
   * Milliseconds that a cancelled call, or an ending worker, may take before the process is killed. By default an ending
   * worker gets 5000, and so does a cancelled call in a pool. Outside a pool, a cancel kills only if this is given.
   */
  gracePeriod?: number | undefined;
  /** Milliseconds that the interpreter may take to start, not counting `packages`. The default is 60,000. */
  startTimeout?: number | undefined;
  /** Where the worker's output goes. The default is this process's own stream. */
  stdout?: OutputTarget | undefined;
  stderr?: OutputTarget | undefined;
  /** Gets Python's log records and warnings, in place of stderr. It may be async. */
  onLog?: ((record: LogRecord) => unknown) | undefined;
  /** How calls travel. The default is `TENSORSPAN_TRANSPORT`, else `"ring"`, through shared memory. */
  transport?: "ring" | "zeromq" | undefined;
  /** False keeps NumPy and PyTorch on their own allocators, so that each result is copied once. */
  sharedAllocator?: boolean | undefined;
}

export const DEFAULT_START_TIMEOUT = 60_000;

/** Checks the option `cwd`, and returns it as an absolute path. */
export function resolveFolder(cwd: string | URL = "."): string {
  const path = cwd instanceof URL && cwd.protocol === "file:" ? fileURLToPath(cwd) : cwd;
  if (
    typeof path !== "string" ||
    path.includes("\0") ||
    !nodeFs().statSync(path, { throwIfNoEntry: false })?.isDirectory()
  ) {
    throw invalidArgument("cwd", "a folder that exists", cwd);
  }
  return resolve(path);
}
