import { execa } from "execa";
import { expect, test } from "vitest";
import { rawTensor, randn, save, sparseCoo, sparseCsr, tensor, zeros } from "../../src/index.js";
import { dtypeTable } from "../../src/tensor/dtype.js";
import { pathTo } from "../checkpoint/support.js";
import { python } from "../support.js";
import { cliJson } from "./support.js";

const IN_NO_FORMAT = ["float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"];
const ONLY_IN_PYTORCH = ["complex32", "bcomplex32", "float8_e5m3fnu"];

const NUMPY = `
import json, sys, numpy as np, tensorspan
result = {}
for name, array in tensorspan.load(sys.argv[1]).items():
    values = np.abs(array.astype("complex128")) if "complex" in array.dtype.name else array.astype("float64")
    finite = values[np.isfinite(values)]
    result[name] = dict(
        min=finite.min(), max=finite.max(), mean=finite.mean(), finite=finite.size, nan=int(np.isnan(values).sum()),
        infinite=int(np.isinf(values).sum()), histogram=np.histogram(finite, 16)[0].tolist())
print(json.dumps(result))
`;

async function statisticsOf(tensors, name = "values.zt", options = {}) {
  const path = pathTo(name);
  await save(path, tensors, options);
  const { json, exitCode } = await cliJson(["inspect", path, "--stats"]);
  expect(exitCode).toBe(0);
  return Object.fromEntries(json.tensors.map((each) => [each.name, each.stats ?? each.noStats]));
}

test("agrees with NumPy for every dtype, and for quantized and sparse tensors", async () => {
  const finite = randn([2 ** 20 + 5], { seed: 1 }).mul(20);
  const source = finite.clone();
  source.data.set([NaN, Infinity, -Infinity, NaN, 0], 7);
  const dense = {};
  for (const { name, itemSize } of dtypeTable.filter(
    (each) => ![...IN_NO_FORMAT, ...ONLY_IN_PYTORCH].includes(each.name),
  )) {
    // Narrow types are counted by bit pattern once they are long enough.
    const length = itemSize <= 2 ? source.size : 300_001;
    const from = name.includes("int") ? finite : source;
    dense[name] = from.narrow(0, 0, length).astype(name);
    dense[`short ${name}`] = from.narrow(0, 0, 37).astype(name);
  }
  const packed = {
    q4_k: randn([33, 256], { seed: 2 }).quantize("q4_k"),
    q8_0: randn([99, 32], { seed: 3 }).quantize("q8_0"),
    csr: sparseCsr({ values: [5, 7.5], indices: [2, 0], indptr: [0, 1, 2], shape: [2, 3] }),
    repeated: sparseCoo({
      values: [5, -1, 7],
      coords: [
        [1, 0, 1],
        [2, 0, 2],
      ],
      shape: [2, 3],
    }),
  };
  const oracle = pathTo("dense.zt");
  const unpacked = Object.entries(packed).map(([name, each]: any) => [name, each.toDense?.() ?? each.dequantize()]);
  await save(oracle, { ...dense, ...Object.fromEntries(unpacked) });
  const [found, { stdout }] = await Promise.all([
    statisticsOf({ ...dense, ...packed }, "values.zt", { compress: 1 }),
    execa(python, ["-c", NUMPY, oracle]),
  ]);
  const expected = JSON.parse(stdout);
  expect(Object.keys(found).toSorted()).toEqual(Object.keys(expected).toSorted());
  for (const [name, { mean, ...exact }] of Object.entries<any>(expected)) {
    expect({ name, ...found[name] }).toEqual({ name, ...exact, mean: expect.closeTo(mean, 9) });
  }
});

test("agrees with NumPy for the dtypes that only PyTorch's files hold", async () => {
  using source = randn([5000], { seed: 1 }).mul(tensor({ re: 3, im: 4 }));
  const tensors = Object.fromEntries(ONLY_IN_PYTORCH.map((name) => [name, source.astype(name)]));
  const oracle = pathTo("oracle.pt");
  await save(oracle, tensors);
  const [found, { stdout }] = await Promise.all([
    statisticsOf(tensors, "values.pt"),
    execa(python, ["-c", NUMPY, oracle]),
  ]);
  const expected = JSON.parse(stdout);
  for (const name of ONLY_IN_PYTORCH) {
    const { mean, min, max, ...exact } = expected[name];
    const close = Object.entries({ mean, min, max }).map(([key, value]) => [key, expect.closeTo(value, 9)]);
    expect(found[name]).toEqual({ ...exact, ...Object.fromEntries(close) });
  }
});

test("copes with extremes, with nothing finite, and with types that it cannot decode", async () => {
  const huge = Number.MAX_VALUE;
  const found = await statisticsOf({
    huge: tensor([huge, huge, huge, -huge], { dtype: "float64" }),
    tiny: tensor([5e-324, 1.5e-323], { dtype: "float64" }),
    zeros: zeros([5]),
    empty: zeros([0, 3]),
    nan: tensor([NaN, Infinity]),
    float4: rawTensor({ dtype: "float4_e2m1fn", shape: [3], parts: { data: Uint8Array.of(0xf1, 0x04) } }),
    opaque: rawTensor({ layout: "custom.layout/1", shape: [1], parts: { data: Uint8Array.of(1) } }),
  });
  expect(found).toMatchObject({
    huge: { min: -huge, max: huge, mean: expect.closeTo(huge / 2, -295), histogram: [1, ...Array(14).fill(0), 3] },
    tiny: { min: 5e-324, max: 1.5e-323, mean: 1e-323 },
    zeros: { min: 0, max: 0, mean: 0, histogram: [5, ...Array(15).fill(0)] },
    empty: { min: null, mean: null, finite: 0 },
    nan: { min: null, nan: 1, infinite: 1 },
    float4: { min: -6, max: 2, finite: 3, mean: expect.closeTo(-3.5 / 3, 12) },
    opaque: "tensorspan cannot decode custom.layout/1.",
  });
});

test("gives the extremes of 64-bit integers exactly", async () => {
  const path = pathTo("wide.safetensors");
  await save(path, {
    a: tensor(BigInt64Array.of(-(2n ** 62n) - 1n, 0n)),
    b: tensor(BigUint64Array.of(2n ** 64n - 1n)),
  });
  const { stdout } = await cliJson(["inspect", path, "--stats"]);
  expect(stdout).toContain('"min": -4611686018427387905,');
  expect(stdout).toContain('"max": 18446744073709551615,');
});
