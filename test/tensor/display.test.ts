import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { load, open, randn, rawTensor, save, scope, sparseCoo, sparseCsr, stats, tensor } from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { copiedBy } from "../support.js";

const display = (value) => value[Symbol.for("Jupyter.display")]();
const worker = useWorker("tensorspan");

async function inPython(target, argument) {
  using shown = await worker.py.call(target, [argument], { result: "handle" });
  return { ...(await worker.py.mimeBundle(shown)) };
}

let folder, path;
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "tensorspan-display-"));
  path = join(folder, "model.safetensors");
  await scope(() => save(path, { "<b>$w$\u202e": randn([300, 200]) }, { metadata: { note: "<script>" } }));
});
afterAll(() => rm(folder, { recursive: true }));

const sparse = () => sparseCsr({ values: [5, 7], indices: [2, 0], indptr: [0, 1, 2], shape: [2, 3] });
const subjects = {
  "Tensor int64[2, 1]": () => tensor([[1n, 2n ** 62n]]).t(),
  "Tensor bfloat16[3, 50, 70]": () => randn([3, 50, 70], { dtype: "bfloat16" }),
  "QuantizedTensor q8_0[40, 64]": () => randn([40, 64]).quantize("q8_0"),
  "SparseTensor float32[2, 3]": sparse,
  "RawTensor float4_e2m1fn[2]": () =>
    rawTensor({ dtype: "float4_e2m1fn", shape: [2], parts: { data: Uint8Array.of(0x21) } }),
};

test.each(Object.entries(subjects))("displays a %s as Python does, and says when it is disposed", (heading, make) =>
  scope(async () => {
    const subject = make();
    const before = stats();
    const bundle = display(subject);
    expect(stats()).toMatchObject({ liveTensors: before.liveTensors, copies: before.copies });
    expect(bundle["text/plain"]).toContain(`${heading} · `);
    expect(bundle).toEqual(await inPython("tensorspan:show", subject));
    subject.dispose();
    expect(display(subject)["text/plain"]).toBe(`${heading} · disposed`);
  }),
);

test("displays a checkpoint as Python does, with its names escaped, and says when it is closed", async () => {
  const checkpoint = await open(path);
  const bundle = display(checkpoint);
  expect(bundle["text/html"]).toContain("&#60;b&#62;&#36;w&#36;\\u202e</code>");
  expect(bundle["text/html"]).not.toContain("<script");
  expect(bundle).toEqual(await inPython("tensorspan:open", path));
  checkpoint.close();
  expect(display(checkpoint)["text/plain"]).toBe(`Checkpoint ${path} · closed`);
});

test("leaves a mapped tensor able to reach a worker with no copy", () =>
  scope(async () => {
    const [mapped] = Object.values<any>(await load(path));
    expect(copiedBy(() => display(mapped))).toBe(0);
    const before = stats().copiedBytes;
    await worker.py.call("builtins:len", [mapped]);
    expect(stats().copiedBytes).toBe(before);
    mapped.data[0] = 1;
    await worker.py.call("builtins:len", [mapped]);
    expect(stats().copiedBytes).toBe(before + mapped.byteLength);
  }));

test("displays a sparse tensor of any size, and skips indices that were changed to lie outside it", () =>
  scope(() => {
    const vast = sparseCoo({ values: [5], coords: [[1], [2], [3]], shape: [2 ** 50, 2 ** 50, 2 ** 50] });
    expect(display(vast)["text/plain"]).toMatch(/\n1, 2, 3 +5$/);
    const changed = sparse();
    changed.indices.data[0] = -(2n ** 40n);
    expect(display(changed)["text/plain"]).toMatch(/Value\n 1, 0 +7$/);
  }));
