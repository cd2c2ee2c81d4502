import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll } from "vitest";
import { open, QuantizedTensor } from "../../src/index.js";
import { fetchPrograms } from "../conda-forge.js";
import { python } from "../process/support.js";
import { root } from "../support.js";

/** Every mix that llama-quantize makes without an importance matrix, and that `convert` makes too. */
export const MIXES = "q2_k q3_k_s q3_k_m q3_k_l q4_k_s q4_k_m q5_k_s q5_k_m q6_k q4_0 q4_1 q5_0 q5_1 q8_0".split(" ");

let programs: Promise<string> | undefined;

/** Runs a program of llama.cpp, such as "quantize", and gives all that it prints. */
export async function llama(program, ...args) {
  const folder = await (programs ??= fetchPrograms("llama.cpp=9222=cpu*"));
  return (await execa(join(folder, `llama-${program}`), args.map(String), { all: true, stdin: "ignore" })).all;
}

/**
 * The model's perplexity on the start of the project's licence. llama-perplexity may exit before it has printed that, so
 * it comes from the probabilities that the program saves.
 */
export async function perplexity(path, context = 32) {
  const sizes = ["--ctx-size", context, "--batch-size", context, "--chunks", 1, "--threads", 1];
  const options = ["--no-warmup", "--fit", "off", "--save-all-logits", `${path}.logits`];
  await llama("perplexity", "-m", path, "-f", `${root}LICENSE`, ...sizes, ...options);
  // A header of 20 bytes and the tokens are followed by a row for each token of the second half but the first. A row
  // has a scale and an offset, and then a uint16 for the logarithm of each probability, down to 16 under the largest.
  const saved = readFileSync(`${path}.logits`);
  const count = context / 2 - 1;
  const start = 20 + 4 * context;
  let sum = 0;
  for (let at = 0; at < count; at++) {
    const row = start + (at * (saved.length - start)) / count;
    const token = saved.readInt32LE(start - 4 * (count - at));
    sum += saved.readFloatLE(row) * saved.readUInt16LE(row + 8 + 2 * token) + saved.readFloatLE(row + 4);
  }
  return Math.exp(-sum / count);
}

/** Makes models of llama_models.py for the suite. Gives a function that gives the path of a file in their folder. */
export function useModels(...names) {
  let folder;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "tensorspan-llama-"));
    await execa(python, [`${root}test/checkpoint/llama_models.py`, folder, ...names]);
  }, 600_000);
  afterAll(() => rmSync(folder, { recursive: true }));
  return (name, extension = "gguf") => join(folder, `${name}.${extension}`);
}

export async function typesIn(path) {
  using model = await open(path);
  return Object.fromEntries(model.names.map((name) => [name, model.info(name).dtype]));
}

export async function metadataIn(path) {
  using model = await open(path);
  return model.metadata;
}

function bytesIn({ data }) {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** The names of the tensors whose values differ. Blocks may differ in codes that have a scale of 0. */
export async function differingTensors(path, other) {
  using first = await open(path);
  using second = await open(other);
  const names: string[] = [];
  for (const name of first.names) {
    using a = await first.get<any>(name);
    using b = await second.get<any>(name);
    if (a.dtype === b.dtype && bytesIn(a.blocks ?? a).equals(bytesIn(b.blocks ?? b))) continue;
    if (a instanceof QuantizedTensor && a.dtype === b.dtype) {
      using x = a.dequantize();
      using y = b.dequantize();
      const expected = y.data;
      if (x.data.every((value, at) => value === expected[at])) continue;
    }
    names.push(name);
  }
  return names;
}
