import { expect, test } from "vitest";
import { empty, PythonObject, QuantizedTensor, randn, rawTensor, scope } from "../../src/index.js";
import { sparseCoo, sparseCsr, tensor, zeros } from "../../src/index.js";
import { dtypeTable } from "../../src/tensor/dtype.js";
import { expectRejection } from "../bridge/support.js";
import { bytesOf } from "../support.js";
import type { Subject } from "./kind.js";

const grid = () => tensor([1, 2, 3, 4, 5, 6], { shape: [2, 3] });

const LAYOUTS = {
  contiguous: grid,
  transposed: () => grid().transpose(0, 1),
  "offset and gapped": () => grid().narrow(1, 1, 2),
  expanded: () => tensor([[1], [2]]).broadcastTo([2, 3]),
  "0-d": () => tensor(3),
  empty: () => zeros([2, 0]),
};

const SPARSE = {
  csr: () => sparseCsr({ values: [5, 7], indices: [2, 0], indptr: [0, 1, 2], shape: [2, 3] }),
  coo: () =>
    sparseCoo({ values: [5, 7], coords: tensor([0, 1, 2, 0], { shape: [2, 2], dtype: "int64" }), shape: [2, 3] }),
};

export function tensors(w: Subject) {
  const library = w.hasNumpy ? "numpy" : "tensorspan";

  test.each(dtypeTable.map(({ name }) => name))("%s crosses bit for bit", async (dtype) => {
    using x = empty([65536], { dtype });
    const bytes = bytesOf(x);
    // Every pattern of 8 and 16 bits, NaN payloads included.
    for (let i = 0; i < bytes.length; i++) bytes[i] = dtype === "bool" ? i & 1 : i % 2 ? i >> 9 : i >> 1;
    expect(await w.lib.describe(x)).toEqual([library, dtype, [65536]]);
    expect((await w.lib.bytes_of(x)).equals(bytes)).toBe(true);
    using back = await w.lib.echo(x);
    expect([back.dtype, bytesOf(back).equals(bytes)]).toEqual([dtype, true]);
  });

  test.each(Object.entries(LAYOUTS))("a tensor that is %s keeps its shape and values, at any depth", (_, make) =>
    scope(async () => {
      const x = make();
      expect(await w.lib.describe(x)).toEqual([library, "float32", x.shape]);
      expect(await w.lib.bytes_of(x)).toEqual(bytesOf(x.contiguous()));
      const [{ deep }] = await w.lib.echo([{ deep: x }]);
      expect([deep.shape, deep.toArray()]).toEqual([x.shape, x.toArray()]);
    }),
  );

  test("a typed array arrives as a 1-D array of its type", async () => {
    const part = new Int16Array([1, 2, 3]).subarray(1);
    expect(await w.lib.describe(part)).toEqual([library, "int16", [2]]);
    expect(await w.lib.bytes_of(part)).toEqual(Buffer.from([2, 0, 3, 0]));
    expect(await w.lib.describe(new Uint8ClampedArray([1]))).toEqual([library, "uint8", [1]]);
    expect(await w.lib.describe(new BigUint64Array(0))).toEqual([library, "uint64", [0]]);
  });

  test.each(Object.entries(SPARSE))("a sparse tensor crosses both ways as %s", (_, make) =>
    scope(async () => {
      const sparse = make();
      expect(await w.lib.library_of(sparse)).toBe(w.hasNumpy ? "scipy" : "tensorspan");
      const [back] = await w.lib.echo([sparse]);
      expect([back.layout, back.toDense().toArray().flat()]).toEqual([sparse.layout, [0, 0, 5, 7, 0, 0]]);
    }),
  );

  test("a quantized tensor crosses both ways", () =>
    scope(async () => {
      const packed = randn([2, 256], { seed: 1 }).quantize("q4_k");
      expect(await w.lib.describe(packed)).toEqual(["tensorspan", "q4_k", [2, 256]]);
      const back = await w.lib.echo(packed);
      expect(back).toBeInstanceOf(QuantizedTensor);
      expect([back.dtype, back.shape, back.blocks.toArray()]).toEqual(["q4_k", [2, 256], packed.blocks.toArray()]);
    }));

  test("a raw tensor and an inert object cross both ways with all that describes them", () =>
    scope(async () => {
      const fields = { layout: "acme.q3", dtype: null, shape: [2 ** 33], attributes: { bits: 3 } };
      const raw = rawTensor({ ...fields, parts: { codes: Uint8Array.of(1, 2) } });
      const object = new PythonObject("os.system", { args: ["never"], state: { raw } });
      const back = await w.lib.echo(object);
      expect(back).toBeInstanceOf(PythonObject);
      expect(back).toMatchObject({ name: "os.system", args: ["never"], state: { raw: fields } });
      expect(back.state.raw.parts.codes.toArray()).toEqual([1, 2]);
    }));

  test.runIf(!w.hasNumpy)("NumPy is absent", () =>
    expectRejection(w.py.import("numpy"), "ERR_PYTHON", "No module named 'numpy'"),
  );

  test.runIf(w.hasNumpy).each([
    ["np.arange(4).reshape(2, 2)[:, ::-1] * 1.0", "[[1,0],[3,2]]"],
    ["np.arange(4.0).reshape(2, 2)[:, ::-1]", "[[1,0],[3,2]]"],
    ["x[:, ::-1]", "[[3,2,1],[6,5,4]]"],
    ["x[::-1, :1]", "[[4],[1]]"],
    ["x.T", "[[1,4],[2,5],[3,6]]"],
    ["np.broadcast_to(np.float32(2), (2,))", "[2,2]"],
    ["np.array(3.0)", "3"],
    ["np.empty((2, 0))", "[[],[]]"],
    ["np.array([1, 2], '>f4')", "[1,2]"],
    ["np.frombuffer(b'a' + np.float32(7).tobytes(), np.float32, offset=1)", "[7]"],
    ["np.array([(1, 2), (3, 4)], 'u1,f4')['f1']", "[2,4]"],
  ])("%s has the right values, also when sent back", async (source, expected) => {
    using x = grid();
    using result = await w.lib.evaluate(source, x);
    expect(JSON.stringify(result.toArray())).toBe(expected);
    expect(JSON.stringify(await w.lib.evaluate("x.tolist()", result))).toBe(expected);
  });

  test.runIf(w.hasNumpy).each([
    ["np.array([None])", "ERR_DTYPE"],
    ["np.zeros(1, 'M8[s]')", "ERR_DTYPE"],
    ["np.ma.masked_array([1], [True])", "ERR_VALUE"],
  ])("%s is a handle among the values that cross, and py.value says why", async (source, code) => {
    const { a, b } = await w.lib.evaluate(`{'a': ${source}, 'b': 1}`);
    expect([String(a), b]).toEqual([expect.stringMatching(/^\[Python \w+\]$/), 1]);
    await expectRejection(w.py.value(a), code, "has no JavaScript value: ");
    w.py.release(a);
    expect(await w.lib.echo(1)).toBe(1);
  });

  test.runIf(w.hasNumpy).each([
    ["np.float32(0.1)", Math.fround(0.1)],
    ["np.float16('nan')", NaN],
    ["np.longdouble(1.5)", 1.5],
    ["np.uint64(2**64 - 1)", 2n ** 64n - 1n],
    ["np.bool_(True)", true],
    ["np.str_('a')", "a"],
  ])("%s arrives as a plain value", async (source, expected) => {
    expect(await w.lib.evaluate(source)).toStrictEqual(expected);
    expect(await w.lib.evaluate(`[{'k': ${source}}]`)).toStrictEqual([{ k: expected }]);
  });
}
