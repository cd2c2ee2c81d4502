import { inspect } from "node:util";
import { expect, test } from "vitest";
import { ones, Tensor, tensor, zeros } from "../../src/tensor/index.js";

test("prints small tensors whole", () => {
  expect(String(tensor([0.1, -0, NaN, 1e-7, 123456.7]))).toBe("Tensor float32[5] [0.1, -0, NaN, 1e-7, 1.2346e+5]");
  expect(String(tensor(2n ** 63n - 1n))).toBe("Tensor int64[] 9223372036854775807");
  expect(String(tensor([{ re: 1, im: -2 }]))).toBe("Tensor complex64[1] [1-2i]");
  expect(String(zeros([0, 3]))).toBe("Tensor float32[0, 3] []");
  expect(inspect(tensor([1, 20, 3, 4], { shape: [2, 2] }).t())).toBe("Tensor float32[2, 2]\n[[ 1,  3],\n [20,  4]]");
  expect(inspect({ mask: tensor([true]) })).toBe("{ mask: Tensor bool[1] [true] }");
});

test("prints the corners of a large tensor", () => {
  const values = Int32Array.from({ length: 600 }, (_, i) => i);
  expect(String(tensor(values, { shape: [20, 30] })).split("\n")).toEqual([
    "Tensor int32[20, 30]",
    "[[  0,   1,   2, ...,  27,  28,  29],",
    " [ 30,  31,  32, ...,  57,  58,  59],",
    " [ 60,  61,  62, ...,  87,  88,  89],",
    " ...,",
    " [510, 511, 512, ..., 537, 538, 539],",
    " [540, 541, 542, ..., 567, 568, 569],",
    " [570, 571, 572, ..., 597, 598, 599]]",
  ]);
});

test.each([[[2 ** 50]], [Array(50).fill(2)], [Array(16).fill(7)]])("keeps the text short for shape %j", (shape) => {
  expect(String(ones([]).broadcastTo(shape)).length).toBeLessThan(30_000);
});

test("prints what has no values to show", () => {
  const t = zeros([2]);
  expect(inspect([[t]], { depth: 1 })).toBe("[ [ [Tensor float32[2]] ] ]");
  t.dispose();
  expect(inspect(t)).toBe("Tensor float32[2] (disposed)");
  expect(inspect(Object.create(Tensor.prototype))).toBe("Tensor {}");
});

test("JSON keeps values that it has no numbers for", () => {
  expect(JSON.parse(JSON.stringify([tensor([[1.5, NaN, -Infinity]]), tensor(2n ** 60n + 1n)]))).toEqual([
    { dtype: "float32", shape: [1, 3], data: [[1.5, "NaN", "-Infinity"]] },
    { dtype: "int64", shape: [], data: "1152921504606846977" },
  ]);
});
