import { expect, test } from "vitest";
import { cat, ones, rand, randn, scope, stack, stats, tensor, zeros } from "../../../src/index.js";
import { expectError } from "../../support.js";

const x = zeros([2, 3]);
const none = zeros([2, 0]);
const complex = zeros([2], { dtype: "complex64" });
const gone = zeros([2, 3]);
gone.dispose();

test.each([
  [() => x.sum(2), "ERR_SHAPE", "sum: dim 2 is out of range for float32[2, 3]"],
  [() => x.mean([1, -1]), "ERR_SHAPE", "mean: the dims [1, -1] name dim 1 twice"],
  [() => x.sum({ keepDim: true }), "ERR_INVALID_ARGUMENT", "keepDim: true"],
  [() => x.sum(0.5), "ERR_INVALID_ARGUMENT", "0.5"],
  [() => x.sum(0, { keepdim: true }), "ERR_INVALID_ARGUMENT", "keepdim"],
  [() => x.sum(0, { keepDim: 1 }), "ERR_INVALID_ARGUMENT", "a boolean"],
  [() => none.max(), "ERR_SHAPE", "max: dim 1 of float32[2, 0] is empty"],
  [() => none.argmin(1), "ERR_SHAPE", "argmin: dim 1 of float32[2, 0] is empty"],
  [() => complex.min(), "ERR_DTYPE", "complex64[2]"],
  [() => complex.topk(1), "ERR_DTYPE", "complex64[2]"],
  [() => gone.sum(), "ERR_DISPOSED", "float32[2, 3]"],
  [() => x.softmax(), "ERR_INVALID_ARGUMENT", "the dim for softmax"],
  [() => x.softmax(-3), "ERR_SHAPE", "dim -3"],
  [() => x.astype("int32").softmax(0), "ERR_DTYPE", "int32[2, 3]"],
  [() => x.topk(4), "ERR_SHAPE", "k is 4, but dim 1 of float32[2, 3] has 3"],
  [() => x.topk(-1), "ERR_SHAPE", "k is -1"],
  [() => x.indexSelect(1, [0, 3]), "ERR_SHAPE", "index 3, at position 1, is out of range for dim 1 of float32[2, 3]"],
  [() => x.indexSelect(0, [-3]), "ERR_SHAPE", "index -3"],
  [() => none.indexSelect(0, [2]), "ERR_SHAPE", "index 2"],
  [() => x.indexSelect(0, tensor(BigUint64Array.of(2n ** 64n - 1n))), "ERR_SHAPE", "index 18446744073709551615"],
  [() => x.indexSelect(0, [0.5]), "ERR_INVALID_ARGUMENT", "indices[0]"],
  [() => x.indexSelect(0, 1), "ERR_INVALID_ARGUMENT", "a tensor or an array"],
  [() => x.indexSelect(0, tensor([true])), "ERR_DTYPE", "bool[1]"],
  [() => x.indexSelect(0, tensor([0])), "ERR_DTYPE", "float32[1]"],
  [() => cat([]), "ERR_INVALID_ARGUMENT", "at least one"],
  [() => cat(x, x), "ERR_INVALID_ARGUMENT", "an array of tensors"],
  [() => cat([x, [1]]), "ERR_INVALID_ARGUMENT", "tensors[1]"],
  [() => cat([x, gone]), "ERR_DISPOSED", "float32[2, 3]"],
  [() => cat([x, x.t()]), "ERR_SHAPE", "dim 1. Tensor 0 is float32[2, 3] and tensor 1 is float32[3, 2]"],
  [() => cat([x, x.get(0)]), "ERR_SHAPE", "ranks differ"],
  [() => cat([x, x.astype("int8")]), "ERR_DTYPE", "int8[2, 3]"],
  [() => cat(Array(9).fill(zeros([0, 2 ** 50])), 1), "ERR_TOO_LARGE", "2^53"],
  [() => stack([x, none]), "ERR_SHAPE", "float32[2, 0]"],
  [() => stack([x], 3), "ERR_SHAPE", "dim 3"],
  [() => stack([zeros(Array(64).fill(1))]), "ERR_SHAPE", "at most 64 dims"],
  [() => rand([2], { dtype: "int32" }), "ERR_DTYPE", "int32"],
  [() => rand([2], { seed: -1 }), "ERR_INVALID_ARGUMENT", "seed"],
  [() => randn([2], { seed: 2n ** 64n }), "ERR_INVALID_ARGUMENT", "seed"],
  [() => randn([-2]), "ERR_SHAPE", "-2"],
])("refuses %s", (action, code, message) => {
  expectError(action, code, message);
});

test("reduces no values to 0 or NaN, and no outputs to an empty tensor", () => {
  expect(none.sum(1).toArray()).toEqual([0, 0]);
  expect(none.mean().item()).toBeNaN();
  expect(none.argmax(0).shape).toEqual([0]);
});

test("adds narrow types in wider ones", () => {
  expect(ones([5000], { dtype: "bfloat16" }).sum().item()).toBe(4992);
  expect(ones([70000], { dtype: "float16" }).mean().item()).toBe(1);
  expect(tensor(Uint8Array.of(255, 255)).sum().item()).toBe(510n);
});

test("leaves its results to the caller's scope", () => {
  const before = stats();
  scope(() => [x.sum(), x.softmax(0), x.topk(1), x.indexSelect(0, [1]), cat([x]), stack([x]), rand([2])].length);
  expect(stats().liveTensors).toBeLessThanOrEqual(before.liveTensors);
  expect(scope(() => x.topk(1)).indices.isShared).toBe(true);
});
