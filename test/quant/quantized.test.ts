import { inspect } from "node:util";
import { expect, test } from "vitest";
import {
  load,
  open,
  QuantizedTensor,
  quantizedTensor,
  rawTensor,
  save,
  scope,
  stats,
  tensor,
} from "../../src/index.js";
import { expectRejection, start } from "../bridge/support.js";
import { pathTo } from "../checkpoint/support.js";
import { copiedBy, expectError } from "../support.js";

const wave = (rows, columns) =>
  tensor(
    Float32Array.from({ length: rows * columns }, (_, i) => Math.sin(i * i)),
    { shape: [rows, columns] },
  );

test("describes and prints itself", () => {
  const packed = wave(4, 256).quantize("q4_k");
  expect(packed).toMatchObject({ dtype: "q4_k", shape: [4, 256], rank: 2, size: 1024, byteLength: 576 });
  expect(packed.blocks).toMatchObject({ dtype: "uint8", shape: [4, 144], isShared: true });
  expect(inspect({ packed })).toBe("{ packed: QuantizedTensor q4_k[4, 256] (576 bytes) }");
  packed.dispose();
  expect(String(packed)).toBe("QuantizedTensor q4_k[4, 256] (disposed)");
  expectError(() => packed.dequantize(), "ERR_DISPOSED", "q4_k[4, 256]");
});

test("restores the values closely, and counts no copy", () => {
  const weights = wave(64, 32).t();
  let restored;
  expect(copiedBy(() => (restored = weights.quantize("q8_0").dequantize()))).toBe(0);
  const wanted = weights.contiguous().data;
  expect(restored.shape).toEqual([32, 64]);
  expect(Math.max(...restored.data.map((value, i) => Math.abs(value - wanted[i])))).toBeLessThan(0.005);
});

test("takes rows by a tensor, an array or a number", () => {
  const packed = wave(5, 32).quantize("q5_1");
  const all = packed.dequantize().toArray();
  expect(packed.dequantizeRows([4, -5]).toArray()).toEqual([all[4], all[0]]);
  expect(packed.dequantizeRows(tensor([[1], [2]], { dtype: "int32" })).toArray()).toEqual([[all[1]], [all[2]]]);
  expect(packed.dequantizeRows(3).toArray()).toEqual(all[3]);
  expectError(() => packed.dequantizeRows([5]), "ERR_SHAPE", "index 5");
  expect(() => packed.dequantizeRows([0.5])).toThrow("0.5");
});

test("gives the same from the asynchronous twins, even if the operands are disposed meanwhile", async () => {
  const [weights, x] = [wave(300, 256), wave(2, 256)];
  const wanted = weights.quantize("q6_k");
  const product = wanted.matmulT(x);
  const quantizing = weights.quantizeAsync("q6_k");
  weights.dispose();
  const packed = await quantizing;
  expect(Buffer.compare(packed.blocks.data, wanted.blocks.data)).toBe(0);
  const pending = [packed.dequantizeAsync(), packed.matmulTAsync(x)];
  packed.dispose();
  x.dispose();
  expect((await pending[0]).get(-1).toArray()).toEqual(wanted.dequantizeRows(-1).toArray());
  expect((await pending[1]).toArray()).toEqual(product.toArray());
});

test("leaves only what a scope returns, also after a failure or an abort", async () => {
  const before = stats().liveTensors;
  const packed = await scope(async () => {
    const weights = wave(2, 32);
    await weights.quantize("q4_0").dequantizeAsync();
    await expectRejection(weights.quantizeAsync("q4_k"), "ERR_SHAPE", "32 elements");
    const controller = new AbortController();
    const aborted = weights.quantizeAsync("q4_0", { signal: controller.signal });
    controller.abort(new Error("enough"));
    await expect(aborted).rejects.toThrow("enough");
    return weights.quantizeAsync("q4_1");
  });
  expect(stats().liveTensors).toBeLessThanOrEqual(before + 1);
  expect(packed.isDisposed).toBe(false);
});

test("wraps blocks that are already packed, if they fit", () => {
  const { blocks } = wave(2, 32).quantize("q8_0");
  const [view, copy] = [blocks, blocks.data].map((each) =>
    quantizedTensor({ dtype: "q8_0", shape: [2, 32], blocks: each }),
  );
  expect(copy.dequantize().toArray()).toEqual(view.dequantize().toArray());
  blocks.data.fill(0);
  expect(view.dequantize().data).toEqual(new Float32Array(64));
  expectError(() => quantizedTensor({ dtype: "q4_0", shape: [2, 32], blocks }), "ERR_SHAPE", "uint8[2, 18]");
  expectError(() => quantizedTensor({ dtype: "q9", shape: [2, 32], blocks }), "ERR_DTYPE", "q9");
  expectError(() => rawTensor({ layout: "quantized", shape: [2, 32], parts: { blocks } }), "ERR_INVALID_ARGUMENT");
  expectError(() => view.matmulT([1]), "ERR_INVALID_ARGUMENT", "a Tensor");
  expectError(() => wave(1, 32).quantize(), "ERR_INVALID_ARGUMENT", "type");
});

test("is saved, listed and loaded", async () => {
  const packed = wave(3, 256).quantize("q3_k");
  const path = pathTo("quantized.zt");
  await save(path, { layer: { w: packed } });
  const { layer } = await load(path);
  expect(layer.w).toBeInstanceOf(QuantizedTensor);
  expect(layer.w.blocks.toArray()).toEqual(packed.blocks.toArray());
  using checkpoint = await open(path);
  expect(checkpoint.info(checkpoint.names[0])).toMatchObject({ layout: "quantized", dtype: "q3_k", shape: [3, 256] });
  await expectRejection(save(pathTo("quantized.safetensors"), { packed }), "ERR_UNSUPPORTED", "quantized");
});

test("keeps its attributes through loading and saving again", async () => {
  const { blocks } = wave(2, 32).quantize("q8_0");
  const attributes = { source: "layer 3", step: 7 };
  const [first, second] = [pathTo("first.zt"), pathTo("second.zt")];
  await save(first, { w: quantizedTensor({ dtype: "q8_0", shape: [2, 32], blocks, attributes }) });
  await save(second, await load(first));
  const { w } = await load(second);
  expect(w).toBeInstanceOf(QuantizedTensor);
  expect(w.attributes).toEqual(attributes);
  await expectRejection(save(pathTo("attributes.gguf"), { w }), "ERR_UNSUPPORTED", "attributes");
});

test("crosses to Python and back with no copy", async () => {
  await using py = await start({ cwd: new URL(".", import.meta.url) });
  const lib = await py.import("./quantized.py");
  const weights = wave(8, 256);
  const before = [stats().copies, (await py.stats()).copies];
  const packed = await lib.quantize(weights, "q5_k");
  expect(packed).toBeInstanceOf(QuantizedTensor);
  expect(packed.blocks.toArray()).toEqual(weights.quantize("q5_k").blocks.toArray());
  expect((await lib.dequantize(packed)).toArray()).toEqual(packed.dequantize().toArray());
  expect(await lib.clear(packed)).toEqual(["tensorspan.QuantizedTensor(q5_k[8, 256])", "numpy"]);
  expect(packed.blocks.data.some(Boolean)).toBe(false);
  expect([stats().copies, (await py.stats()).copies]).toEqual(before);
});
