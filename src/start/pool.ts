import { openPool, type PythonPool } from "../pool/python-pool.js";
import { type PoolOptions, readSettings } from "./pool-options.js";

/**
 * Starts a pool of Python workers, and resolves when all have been set up. It keeps Node alive only while a call is
 * pending.
 *
 * @example
 * await using workers = await pool({ size: 4, setup: (py) => py.call("./jobs.py:load", [weights]) });
 * const logits = await workers.call<Tensor>("./jobs.py:predict", [batch], { retries: 1 });
 */
export async function pool(options: PoolOptions = {}): Promise<PythonPool> {
  return await openPool(readSettings(options));
}
