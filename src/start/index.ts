// The code for workers is half of the package, and loads when the first one is asked for.
// oxlint-disable-next-line import/no-unassigned-import -- this part of it must run now
import "../import-time.js";
import type { PythonPool } from "../pool/python-pool.js";
import type { PythonWorker } from "../worker/python-worker.js";
import { resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import type { ConnectOptions } from "./connect.js";
import type { PoolOptions } from "./pool-options.js";

/** The caller may reuse its options while the code loads. What is no plain record is left for the checks to refuse. */
function copyOf<T>(options: T): T {
  return typeof options === "object" && options !== null && !Array.isArray(options) ? { ...options } : options;
}

/** The caller may also change the working directory meanwhile. */
function copyWithFolder<T extends SpawnOptions>(options: T): T {
  const copy = copyOf(options);
  return copy === options ? options : { ...copy, cwd: resolveFolder(copy.cwd), env: copyOf(copy.env) };
}

/**
 * Starts a Python worker. It ends with this thread, and keeps that alive only while a call is pending.
 *
 * @example
 * await using py = await spawn({ arrays: "torch" });
 * const doubled = await py.call<Tensor>("torch:mul", [tensor([1, 2]), 2]);
 */
export async function spawn(options: SpawnOptions = {}): Promise<PythonWorker> {
  const copy = copyWithFolder(options);
  return await (await import("./spawn.js")).spawn(copy);
}

/**
 * Starts a pool of Python workers, and resolves when all have been set up. It keeps Node alive only while a call is
 * pending.
 *
 * @example
 * await using workers = await pool({ size: 4, setup: (py) => py.call("./jobs.py:load", [weights]) });
 * const logits = await workers.call<Tensor>("./jobs.py:predict", [batch], { retries: 1 });
 */
export async function pool(options: PoolOptions = {}): Promise<PythonPool> {
  const copy = copyWithFolder(options);
  return await (await import("./pool.js")).pool(copy);
}

/**
 * Connects to a running Python process that has called `tensorspan.serve(name)`, or to the `tcp://HOST:PORT` of
 * `python -m tensorspan serve`. Closing the result only disconnects. It keeps Node alive only while a call is pending.
 *
 * @example
 * await using py = await connect("trainer");
 * using weights = await py.call<Tensor>("__main__:weights");
 */
export async function connect(name: string, options: ConnectOptions = {}): Promise<PythonWorker> {
  const copy = copyOf(options);
  return await (await import("./connect.js")).connect(name, copy);
}
