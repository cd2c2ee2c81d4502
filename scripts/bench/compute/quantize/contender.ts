import assert from "node:assert/strict";
import { type QuantizedTensor, randn, setThreads, spawn, type Tensor, zeros } from "../../../../src/index.js";
import { findPython } from "../../harness/packages.js";
import type { Trial } from "../../harness/types.js";

export interface Job {
  shape: [number, number];
  /** Of tensorspan. By default, all. */
  threads?: number;
  /** The folder of ggml's libraries, if it is the one to run. */
  ggml?: string;
}

export const REFERENCE: string = "./reference.py";

export async function startReference(): ReturnType<typeof spawn> {
  return spawn({ python: await findPython(), cwd: new URL(".", import.meta.url) });
}

function check(packed: QuantizedTensor, weights: Tensor<"float32">): void {
  using restored = packed.dequantize();
  const [found, wanted] = [restored.data, weights.data];
  let sum = 0;
  for (let i = 0; i < wanted.length; i++) sum += (found[i]! - wanted[i]!) ** 2;
  const error = Math.sqrt(sum / wanted.length);
  assert.ok(error < 0.073, `the error is ${error}`);
}

export default async function open({ shape, threads, ggml }: Job): Promise<Trial<QuantizedTensor>> {
  const weights = randn(shape, { seed: 1 });
  if (ggml === undefined) {
    if (threads !== undefined) setThreads(threads);
    return {
      call: () => weights.quantize("q4_k"),
      consume: (packed) => packed.dispose(),
      check: (packed) => check(packed, weights),
    };
  }
  const py = await startReference();
  const out = zeros(shape).quantize("q4_k");
  return {
    call: () => py.call(`${REFERENCE}:quantize_into`, [ggml, weights, out]).then(() => out),
    check: (packed) => check(packed, weights),
    close: () => py.close(),
  };
}
