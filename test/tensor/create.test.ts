import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { addon } from "../../src/native/addon.js";
import { dtypeTable } from "../../src/tensor/dtype.js";
import { empty, ones, Tensor, tensor, zeros } from "../../src/tensor/index.js";
import { copiedBy, expectError } from "../support.js";

const nest = (value, depth) => (depth === 0 ? value : [nest(value, depth - 1)]);

test("the dtype table is the core's", () => {
  expect(dtypeTable.map(({ name, itemSize }) => ({ name, itemSize }))).toEqual(addon.dtypeTable());
});

describe("from nested arrays", () => {
  test("describes itself", () => {
    const t = tensor([
      [1, 2, 3],
      [4, 5, 6],
    ]);
    expect([t.dtype, t.device, t.shape, t.strides]).toEqual(["float32", "cpu", [2, 3], [3, 1]]);
    expect([t.rank, t.size, t.byteLength, t.isShared, t.isContiguous]).toEqual([2, 6, 24, true, true]);
    expect(t.data).toEqual(Float32Array.of(1, 2, 3, 4, 5, 6));
    expect(() => t.shape.push(1)).toThrow(TypeError);
  });

  test.each([
    [7, "float32", []],
    [[], "float32", [0]],
    [[[], []], "float32", [2, 0]],
    [nest(1, 64), "float32", Array(64).fill(1)],
    [[NaN, -0, Infinity, -Infinity], "float32", [4]],
    [[true, false], "bool", [2]],
    [[2n ** 63n - 1n, -(2n ** 63n)], "int64", [2]],
    [[{ re: 1, im: -2 }], "complex64", [1]],
  ])("gives back what it was given (%#)", (data, dtype, shape) => {
    const t = tensor(data);
    expect([t.dtype, t.shape, t.toArray()]).toEqual([dtype, shape, data]);
  });

  test("takes typed arrays as rows, another shape, and any exact value for a given dtype", () => {
    expect(tensor([Int16Array.of(1, 2), Int16Array.of(3, 4)]).data).toEqual(Int16Array.of(1, 2, 3, 4));
    expect(tensor([1, 2, 3, 4], { shape: [-1, 1] }).shape).toEqual([4, 1]);
    expect(tensor([true, 2, 2n ** 64n - 1n], { dtype: "uint64" }).toArray()).toEqual([1n, 2n, 2n ** 64n - 1n]);
    expect(tensor([0, 1n, true], { dtype: "bool" }).toArray()).toEqual([false, true, true]);
    expect(tensor(0.1, { dtype: "float64" }).item()).toBe(0.1);
  });

  test("rounds a double straight to a narrow float", () => {
    // By way of float32 this would become a tie, and go down to 1.
    expect(tensor(1 + 2 ** -11 + 2 ** -40, { dtype: "float16" }).item()).toBe(1 + 2 ** -10);
  });

  const cyclic = [];
  cyclic.push(cyclic);
  const cyclicLater = [[1]];
  cyclicLater.push(cyclicLater);
  let repeated = [];
  for (let i = 0; i < 50; i++) repeated = [repeated, repeated];

  test.each([
    [[[1, 2], [3]], undefined, "ERR_SHAPE", "data[1] to be an array of length 2, like data[0]"],
    [[[1], 2], undefined, "ERR_SHAPE", "data[1]"],
    [[1, [2]], undefined, "ERR_SHAPE", "data[1] to be a single value"],
    [cyclic, undefined, "ERR_SHAPE", "data[0] contains itself"],
    [cyclicLater, undefined, "ERR_SHAPE", "data[1]"],
    [nest(1, 65), undefined, "ERR_SHAPE", "more than 64"],
    [repeated, undefined, "ERR_TOO_LARGE", "too large"],
    [Object.assign([1], { 2: 3 }), undefined, "ERR_DTYPE", "data[1] to be a number for float32, but got undefined"],
    [[[1], ["2"]], undefined, "ERR_DTYPE", "data[1][0] to be a number for float32, but got '2'"],
    [null, undefined, "ERR_DTYPE", "data to be a number"],
    [[1, true], undefined, "ERR_DTYPE", "data[1]"],
    [[true, 1], undefined, "ERR_DTYPE", "data[1]"],
    [[0, 2], "bool", "ERR_DTYPE", "data[1]"],
    [[1.5], "int32", "ERR_DTYPE", "data[0] to be an integer"],
    [[NaN], "int64", "ERR_DTYPE", "data[0] to be an integer"],
    [[255, 256], "uint8", "ERR_DTYPE", "data[1] to be an integer from 0 to 255"],
    [[-128, -129n], "int8", "ERR_DTYPE", "data[1]"],
    [[2n ** 63n], "int64", "ERR_DTYPE", "data[0]"],
    [[2 ** 53], "int64", "ERR_DTYPE", "a bigint"],
    [[2n ** 53n + 1n], "float64", "ERR_DTYPE", "data[0]"],
    [[0, 1e39], undefined, "ERR_DTYPE", "data[1] to be within the range of float32"],
    [[65519, 65520], "float16", "ERR_DTYPE", "data[1]"],
    [[NaN, Infinity], "float8_e4m3fn", "ERR_DTYPE", "data[1]"],
    [[1, 0], "float8_e8m0fnu", "ERR_DTYPE", "data[1]"],
    [[0, { re: 0, im: 1e39 }], "complex64", "ERR_DTYPE", "data[1].im"],
    [[{ re: 1, im: 1 }], "float32", "ERR_DTYPE", "data[0]"],
  ])("refuses data that would change, and says where (%#)", (data, dtype, code, message) => {
    expectError(() => tensor(data, { dtype }), code, message);
  });

  test("survives getters that detach what is being read", () => {
    const detach = ({ buffer }) => structuredClone(buffer, { transfer: [buffer] });
    const source = ones([4]).data;
    const rows = [source, [1, 2, 3, 4], source];
    Object.defineProperty(rows[1], 0, { get: () => (detach(source), 1) });
    expectError(() => tensor(rows), "ERR_SHAPE", "data[2]");

    const other = ones([4]).data;
    const shape = Object.defineProperty([], 0, { get: () => (detach(other), 4) });
    expectError(() => tensor(other, { shape }), "ERR_SHAPE");
  });
});

describe("from a typed array", () => {
  test("is one counted copy of just the array's own range", () => {
    const source = Int32Array.of(1, 2, 3, 4, 5).subarray(1);
    let t;
    expect(copiedBy(() => (t = tensor(source, { shape: [2, 2] })))).toBe(16);
    source.fill(0);
    expect([t.dtype, ...t.data]).toEqual(["int32", 2, 3, 4, 5]);
  });

  test("accepts buffers, shared buffers and arrays of other realms", () => {
    expect(tensor(Buffer.from("ab")).toArray()).toEqual([97, 98]);
    expect(tensor(Uint8ClampedArray.of(9)).dtype).toBe("uint8");
    expect(tensor(new Float64Array(new SharedArrayBuffer(8)).fill(2)).toArray()).toEqual([2]);
    expect(tensor(runInNewContext("Int8Array.of(-1)")).toArray()).toEqual([-1]);
  });

  test.each(dtypeTable.map((row) => row.name))("rebuilds %s from its data", (dtype) => {
    const original = ones([2, 3], { dtype });
    expect(original.astype("float64").data).toEqual(new Float64Array(6).fill(1));
    expect(tensor(original.data, { dtype, shape: original.shape }).toArray()).toEqual(original.toArray());
  });

  test("converts values, with checks, when the dtype's data is of another kind", () => {
    expect(tensor(Float32Array.of(1), { dtype: "bfloat16" }).data).toEqual(Uint16Array.of(0x3f80));
    expectError(() => tensor(Float32Array.of(1, 0.5), { dtype: "int8" }), "ERR_DTYPE", "data[1]");
    expectError(() => tensor(Uint8Array.of(2), { dtype: "bool" }), "ERR_DTYPE", "data[0]");
  });

  test("refuses a shape that does not fit, half a complex number and a detached buffer", () => {
    expectError(() => tensor(new Float32Array(6), { shape: [4, 2] }), "ERR_SHAPE", "holds 8 elements, not 6");
    expectError(() => tensor(new Float32Array(3), { dtype: "complex64" }), "ERR_SHAPE", "pairs");
    const gone = new Float32Array(3);
    structuredClone(gone, { transfer: [gone.buffer] });
    expectError(() => tensor(gone), "ERR_DISPOSED", "detached");
  });
});

test("zeros clears memory that is being reused", () => {
  for (const length of [10, 1 << 20]) {
    ones([length]).dispose();
    expect(zeros([length]).data.every((value) => value === 0)).toBe(true);
  }
});

test("nested arrays and casts are not counted as copies", () => {
  expect(copiedBy(() => tensor([1, 2]).astype("int8").toArray())).toBe(0);
});

test.each([
  [() => zeros(3), "ERR_SHAPE", "an array of integers"],
  [() => zeros([2, -1]), "ERR_SHAPE", "shape[1]"],
  [() => zeros([1.5]), "ERR_SHAPE", "shape[0]"],
  [() => zeros(Array(65).fill(1)), "ERR_SHAPE", "at most 64"],
  [() => empty([2 ** 40, 2 ** 40]), "ERR_TOO_LARGE", "too large"],
  [() => empty([2 ** 48]), "ERR_OUT_OF_MEMORY", /./],
  [() => zeros([1], { dtype: "constructor" }), "ERR_DTYPE", "one of bool"],
  [() => zeros([1], { dtype: "float8_e8m0fnu" }), "ERR_DTYPE", "no zero"],
  [() => zeros([1], { dytpe: "int8" }), "ERR_INVALID_ARGUMENT", "dytpe"],
  [() => zeros([1], "int8"), "ERR_INVALID_ARGUMENT", "options"],
  [() => zeros([1], { device: "tpu" }), "ERR_INVALID_ARGUMENT", "tpu"],
  [() => new Tensor([1]), "ERR_INVALID_ARGUMENT", "tensor()"],
  [() => zeros([2]).item(), "ERR_SHAPE", "float32[2]"],
  [
    () =>
      zeros([1])
        .broadcastTo([2 ** 40])
        .toArray(),
    "ERR_TOO_LARGE",
    "too large",
  ],
  [() => zeros([2 ** 40, 0]).toArray(), "ERR_TOO_LARGE", "too large"],
])("names what is wrong with an argument (%#)", (action, code, message) => {
  expectError(action, code, message);
});

// Node has the class from version 24.
test.runIf("Float16Array" in globalThis)("a Float16Array gives its values, whole or in part, in any dtype", () => {
  const halves = new (globalThis as any).Float16Array([0.5, 1.5, -2]);
  using part = tensor(halves.subarray(1));
  using rows = tensor([halves, halves]);
  using wide = tensor(halves, { dtype: "float32" });
  expect([part.dtype, part.toArray()]).toEqual(["float16", [1.5, -2]]);
  expect([rows.dtype, rows.toArray()]).toEqual(["float16", [[...halves], [...halves]]]);
  expect(wide.toArray()).toEqual([...halves]);
});
