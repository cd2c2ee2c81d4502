import assert from "node:assert";
import { expect as jestExpect } from "expect";
import { describe, expect, test } from "vitest";
import { ones, sparseCoo, tensor, zeros } from "../../src/index.js";

const comparisons = {
  "assert.deepStrictEqual": (a, b) => assert.deepStrictEqual(a, b),
  "assert.deepEqual": (a, b) => assert.deepEqual(a, b),
  "vitest's toEqual": (a, b) => expect(a).toEqual(b),
  "vitest's toStrictEqual": (a, b) => expect(a).toStrictEqual(b),
  "vitest's toMatchObject": (a, b) => expect({ x: a }).toMatchObject({ x: b }),
  "vitest's toContainEqual": (a, b) => expect([a]).toContainEqual(b),
  "Jest's toEqual": (a, b) => jestExpect(a).toEqual(b),
  "Jest's toStrictEqual": (a, b) => jestExpect(a).toStrictEqual(b),
  "Jest's toMatchObject": (a, b) => jestExpect({ x: a }).toMatchObject({ x: b }),
};

function large(last) {
  const x = ones([3, 200_001]);
  x.data[x.size - 1] = last;
  return x;
}

function disposed(values) {
  const x = tensor(values);
  x.dispose();
  return x;
}

const sparse = (value) => sparseCoo({ values: [value], coords: [[0]], shape: [2] });

describe.each(Object.entries(comparisons))("%s", (_, compare) => {
  test.each([
    ["a value", tensor([1, 2]), tensor([1, 3])],
    ["shape", zeros([2, 3]), zeros([3, 2])],
    ["rank", tensor(1), tensor([1])],
    ["dtype", zeros([2]), zeros([2], { dtype: "int32" })],
    ["the low bit of an int64", tensor([2n ** 60n]), tensor([2n ** 60n + 1n])],
    ["an imaginary part", tensor([{ re: 1, im: 1 }]), tensor([{ re: 1, im: 2 }])],
    ["the last of many values", large(1), large(2)],
    ["the last of many values in a view", large(1).t(), large(2).t()],
    ["values that are gone", disposed([1]), disposed([2])],
    ["a sparse value", sparse(1), sparse(2)],
    ["a quantized value", ones([32]).quantize("q8_0"), zeros([32]).quantize("q8_0")],
  ])("fails for tensors that differ in %s", (_name, a, b) => {
    // To describe a failure, Jest reads every getter, and so may fail with the error of `data`.
    expect(() => compare(a, b)).toThrow(/equal|match|contain|Cannot take the data|has been disposed/i);
  });

  test("passes for the same dtype, shape and values, whatever the strides", () => {
    expect(() => compare(tensor([3, NaN, 1]).slice([null, null, -1]), tensor([1, NaN, 3]))).not.toThrow();
    expect(() => compare(large(2).t(), large(2).t().contiguous())).not.toThrow();
    expect(() => compare(sparse(1), sparse(1))).not.toThrow();
  });
});
