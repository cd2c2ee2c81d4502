import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { load, ones, open, QuantizedTensor, save, tensor, typedNumber } from "../../src/index.js";
import { expectRejection, pathTo } from "./support.js";

/** The ids of the type of a key's value and, for an array, of its elements. */
function typeIds(path, key) {
  const bytes = readFileSync(path);
  const at = bytes.indexOf(key) + key.length;
  return bytes.readUInt32LE(at) === 9 ? [9, bytes.readUInt32LE(at + 4)] : [bytes.readUInt32LE(at)];
}

async function metadataOf(path) {
  using checkpoint = await open(path);
  return checkpoint.metadata;
}

async function saved(metadata, name = "x.gguf") {
  const path = pathTo(name);
  await save(path, {}, { metadata, sync: false });
  return path;
}

const CHOSEN: [string, unknown, number[], unknown][] = [
  ["my.count", 5, [4], 5],
  ["my.half", 0.5, [6], 0.5],
  ["my.tenth", 0.1, [12], 0.1],
  ["my.short", typedNumber(-3, "int16"), [3], -3],
  ["my.whole", typedNumber(2, "float64"), [12], 2],
  ["my.huge", typedNumber(2n ** 64n - 1n, "uint64"), [10], 2n ** 64n - 1n],
  ["my.integers", [1, 2], [9, 5], [1, 2]],
  ["my.mixed", [1, 2.5], [9, 6], [1, 2.5]],
  ["my.flags", [true, false], [9, 7], [true, false]],
  ["my.bytes", Uint8Array.of(1, 255), [9, 0], [1, 255]],
  ["my.floats", Float32Array.of(1, -0, NaN), [9, 6], [1, -0, NaN]],
  ["my.longs", BigInt64Array.of(1n, -(2n ** 63n)), [9, 11], [1, -(2n ** 63n)]],
  ["my.empty", new Int16Array(), [9, 3], []],
  ["my.nested", [Int8Array.of(1), Float64Array.of(2)], [9, 9], [[1], [2]]],
  ["llama.rope.freq_base", 10_000, [6], 10_000],
  ["tokenizer.ggml.scores", [0, -1], [9, 6], [0, -1]],
  ["__proto__", ["a"], [9, 8], ["a"]],
];
const chosen = () => Object.fromEntries(CHOSEN.map(([key, value]) => [key, value]));

describe("GGUF", () => {
  test("stores each value in the type that was chosen, or that llama.cpp expects", async () => {
    const path = await saved(chosen());
    expect(CHOSEN.map(([key]) => [key, typeIds(path, key)])).toEqual(CHOSEN.map(([key, , ids]) => [key, ids]));
    expect(Object.entries(await metadataOf(path))).toEqual(CHOSEN.map(([key, , , value]) => [key, value]));
  });

  test.each(["x.gguf", "x.mega"])("saves the metadata of %s again with its types", async (name) => {
    const path = await saved(chosen(), name);
    expect(readFileSync(await saved(await metadataOf(path), name))).toEqual(readFileSync(path));
  });

  test("keeps the types of arrays and of well-known keys in a copy, and widens one that no longer fits", async () => {
    const metadata: any = await metadataOf(await saved(chosen()));
    metadata["my.empty"].push(70_000);
    const path = await saved({ ...metadata, added: 1 });
    const keys = ["my.bytes", "my.floats", "llama.rope.freq_base", "my.empty"];
    expect(keys.map((key) => typeIds(path, key))).toEqual([[9, 0], [9, 6], [6], [9, 5]]);
  });

  test("refuses a number that its type cannot hold, and a cycle", async () => {
    expect(() => typedNumber(256, "uint8")).toThrow(/uint8.*256/);
    expect(() => typedNumber(1.5, "int32")).toThrow("1.5");
    expect(() => typedNumber(1, "float16" as any)).toThrow("float16");
    const cycle: unknown[] = [];
    cycle.push(cycle);
    await expectRejection(saved({ cycle }), "ERR_VALUE", "cycle");
  });

  test("gives a vocabulary of 250,000 tokens as strings, and as buffers where they are not UTF-8", async () => {
    const stems = ["", "▁", "é😀", "\ufeff", "a long run of plain letters, then 给", "\0"];
    const tokens: unknown[] = Array.from({ length: 250_000 }, (_, at) => stems[at % stems.length] + at.toString(36));
    const broken = ["ff", "61c3", "c080", "eda080", "f4908080", "e228a1", "80"].map((hex) => Buffer.from(hex, "hex"));
    tokens.splice(5, 0, "", ...broken);
    const { tokens: found }: any = await metadataOf(await saved({ tokens }));
    expect(found.slice(0, 20)).toEqual(tokens.slice(0, 20));
    expect(found.slice(20).join("\n") === tokens.slice(20).join("\n")).toBe(true);
  });

  test("loads quantized tensors from any split, ready to multiply", async () => {
    const path = pathTo("model.gguf");
    const weights = tensor(
      Float32Array.from({ length: 1024 }, (_, at) => Math.sin(at)),
      { shape: [4, 256] },
    ).quantize("q4_k");
    await save(path, { weights, bias: ones([4]) }, { maxShardSize: 100 });
    const loaded: any = await load(path.replace(".gguf", "-00002-of-00002.gguf"));
    expect(loaded.weights).toBeInstanceOf(QuantizedTensor);
    expect(loaded.bias.isShared).toBe(false);
    expect(loaded.weights.matmulT(ones([256])).toArray()).toEqual(weights.matmulT(ones([256])).toArray());
  });

  test("names the file and the tensor when it is cut off", async () => {
    const path = pathTo("cut.gguf");
    await save(path, { w: ones([64]) });
    writeFileSync(path, readFileSync(path).subarray(0, -1));
    await expectRejection(open(path), "ERR_FORMAT", `"w" from ${path}`);
  });

  const samples = process.env.TENSORSPAN_SAMPLES;
  test.skipIf(!samples).each(["llama-spm", "bert-bge"])("saves the sample %s again byte for byte", async (name) => {
    const source = join(samples!, "gguf", `ggml-vocab-${name}.gguf`);
    const original = readFileSync(source);
    const copy = readFileSync(await saved({ ...(await metadataOf(source)) }));
    expect(copy.subarray(0, original.length).equals(original)).toBe(true);
  });
});
