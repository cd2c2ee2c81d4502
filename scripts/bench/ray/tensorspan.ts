import assert from "node:assert/strict";
import { dispose, ones, pool, type Tensor } from "tensorspan";
import type { Trial } from "../harness/types.js";

export default async function trial(elements: number): Promise<Trial<number | Tensor<"float32">>> {
  const workers = await pool({ size: 1, cwd: new URL(".", import.meta.url), ray: { resources: { second: 1 } } });
  const args = [elements ? ones([elements]) : 1];
  return {
    call: () => workers.call("./actor_work.py:double", args),
    consume: (result) => dispose(result),
    check(result) {
      const sum = typeof result === "number" ? result : result.data.reduce((total, value) => total + value);
      assert.equal(sum, 2 * (elements || 1));
    },
    close: () => workers.close(),
  };
}
