import { expect, test } from "vitest";
import {
  load,
  RawTensor,
  rawTensor,
  save,
  scope,
  sparseCoo,
  sparseCsr,
  SparseTensor,
  stats,
  tensor,
} from "../../src/index.js";
import { expectError } from "../support.js";
import { pathTo } from "./support.js";

const csr = { values: [5, 7], indices: [2, 0], indptr: [0, 1, 2], shape: [2, 3] };
const coo = {
  values: [5, 7],
  coords: [
    [0, 1],
    [2, 0],
  ],
  shape: [2, 3],
};
const dense = [
  [0, 0, 5],
  [7, 0, 0],
];

test("both layouts expand, and widen their indices", () => {
  const matrix = sparseCsr({ ...csr, indices: tensor([2, 0], { dtype: "uint8" }), indptr: Int32Array.of(0, 1, 2) });
  expect(matrix).toMatchObject({ layout: "sparse_csr", dtype: "float32", shape: [2, 3] });
  expect([matrix.indices.toArray(), matrix.toDense().toArray()]).toEqual([[2n, 0n], dense]);
  expect(sparseCoo(coo).toDense().toArray()).toEqual(dense);
  expect(
    sparseCoo({ values: [], coords: [[]], shape: [2] })
      .toDense()
      .toArray(),
  ).toEqual([0, 0]);
});

test.each([
  ["float32", [2, 0, 104]],
  ["bfloat16", [2, 0, 104]],
  ["int8", [2, 0, 104]],
  ["bool", [true, false, true]],
  ["complex64", [2, 0, 104].map((re) => ({ re, im: 0 }))],
])("toDense sums duplicates of %s, in any order", (dtype: any, expected) => {
  const values = tensor([100, 2, 5, -1]).astype(dtype);
  expect(
    sparseCoo({ values, coords: [[2, 0, 2, 2]], shape: [3] })
      .toDense()
      .toArray(),
  ).toEqual(expected);
});

test.each([
  [{ indices: [3, 0] }, "ERR_SHAPE", "column 3 of 3"],
  [{ indices: [-1, 0] }, "ERR_SHAPE", "column -1"],
  [{ indptr: [0, 2, 1] }, "ERR_SHAPE", "indptr"],
  [{ values: [1] }, "ERR_SHAPE", "1 values"],
  [{ shape: [2, 3, 1] }, "ERR_SHAPE", "2 dims"],
  [{ indices: tensor([2, 0]) }, "ERR_DTYPE", "indices"],
  [{ indptr: undefined }, "ERR_INVALID_ARGUMENT", "indptr"],
])("a matrix with bad parts is refused, and keeps none: %#", (change, code, message) => {
  const before = stats().liveTensors;
  expectError(() => sparseCsr({ ...csr, ...change }), code, message);
  expect(stats().liveTensors).toBeLessThanOrEqual(before);
});

test("toDense checks indices that were written to, and the size of the result", () => {
  const points = sparseCoo(coo);
  points.coords.data[3] = 2n ** 40n;
  expectError(() => points.toDense(), "ERR_SHAPE", "in dim 1");
  expectError(() => sparseCoo({ ...coo, shape: [2 ** 40, 2 ** 40] }).toDense(), "ERR_TOO_LARGE");
});

test("parts share the memory that was given, and live as long as a scope says", () => {
  const values = tensor([5, 7]);
  let dropped;
  const [kept, part] = scope(() => {
    dropped = sparseCsr({ ...csr, values });
    return [sparseCsr({ ...csr, values }), sparseCoo(coo).values] as const;
  });
  values.data[0] = 1;
  expect([dropped.isDisposed, kept.toDense().data[2], part.toArray()]).toEqual([true, 1, [5, 7]]);
  kept.dispose();
  expect([kept.indptr.isDisposed, values.isDisposed]).toEqual([true, false]);
  expectError(() => kept.toDense(), "ERR_DISPOSED");
});

test("sparse tensors survive a zTensor file", async () => {
  const path = pathTo("sparse.zt");
  await save(path, { a: sparseCsr({ ...csr, attributes: { unit: "m" } }), between: tensor([1]), b: sparseCoo(coo) });
  const { a, between, b }: any = await load(path);
  expect(a).toBeInstanceOf(SparseTensor);
  expect([a.layout, a.attributes, b.layout, between.item()]).toEqual(["sparse_csr", { unit: "m" }, "sparse_coo", 1]);
  expect([a.toDense().toArray(), b.toDense().toArray()]).toEqual([dense, dense]);
});

test("a packed tensor is checked, and survives a safetensors file", async () => {
  const path = pathTo("packed.safetensors");
  const parts = { data: Uint8Array.of(0x21, 0x43) };
  expectError(() => rawTensor({ dtype: "float4_e2m1fn", shape: [6], parts }), "ERR_SHAPE", "does not fit");
  await save(path, { x: rawTensor({ dtype: "float4_e2m1fn", shape: [2, 2], parts }) });
  const { x }: any = await load(path);
  expect(x).toBeInstanceOf(RawTensor);
  expect([x.layout, x.dtype, x.shape, [...x.parts.data.data]]).toEqual(["dense", "float4_e2m1fn", [2, 2], [33, 67]]);
});
