import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { quantizedTensor, setThreads, tensor, type Tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import type { Job } from "../matmul-t.js";

/** As in player.py. */
const TOLERANCE = 0.02;

function readFloats(path: string): Float32Array {
  return new Float32Array(new Uint8Array(readFileSync(path)).buffer);
}

export default function open({ type, m, n, k, threads, files }: Job): Trial<Tensor<"float32">> {
  setThreads(threads);
  const weights = quantizedTensor({ dtype: type, shape: [n, k], blocks: readFileSync(`${files}.weights`) });
  const x = tensor(readFloats(`${files}.x`), { shape: [m, k] });
  const expected = readFloats(`${files}.expected`);
  return {
    call: () => weights.matmulT(x),
    consume: (product) => product.dispose(),
    check({ data }) {
      const error = expected.reduce((sum, value, i) => sum + (value - (data[i] ?? NaN)) ** 2, 0);
      const size = expected.reduce((sum, value) => sum + value ** 2, 0);
      assert.ok(Math.sqrt(error / size) < TOLERANCE, "the product is wrong");
    },
  };
}
