import { openPool, type PythonPool } from "../pool/python-pool.js";
import { type PoolOptions, readSettings } from "./pool-options.js";

/** Does the work of `pool` in index.ts. */
export async function pool(options: PoolOptions): Promise<PythonPool> {
  return await openPool(readSettings(options));
}
