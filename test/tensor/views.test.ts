import { execa } from "execa";
import { expect, test } from "vitest";
import { scope, tensor, zeros } from "../../src/tensor/index.js";
import { copiedBy, expectError, python, root } from "../support.js";

const counting = () =>
  tensor(
    Int32Array.from({ length: 48 }, (_, i) => i),
    { shape: [2, 4, 6] },
  );

test("chains of views match NumPy, and copy only where it does", async () => {
  const chains = JSON.parse((await execa(python, [`${root}test/tensor/views_oracle.py`])).stdout);
  expect(chains).toHaveLength(1500);
  for (const chain of chains) {
    scope(() => {
      let x = counting();
      const label = JSON.stringify(chain.map(([name, args]) => [name, ...args]));
      for (const [name, args, facts] of chain) {
        const isCopy = copiedBy(() => (x = x[name](...args))) > 0;
        const actual = { shape: x.shape, values: x.toArray(), isContiguous: x.isContiguous, isCopy };
        expect(actual, `after ${name} in ${label}`).toEqual(facts);
      }
    });
  }
});

test("a view shares writes, and stays readable after its parent is disposed", () => {
  const parent = counting();
  const row = parent.get(1, -1);
  parent.data[42] = -1;
  parent.dispose();
  zeros([48], { dtype: "int32" });
  expect(row.toArray()).toEqual([-1, 43, 44, 45, 46, 47]);
});

test("arguments that are left out have their documented defaults", () => {
  expect(counting().flatten().shape).toEqual([48]);
  expect(counting().flatten(1).shape).toEqual([2, 24]);
  expect(tensor(1).flatten().shape).toEqual([1]);
  expect(counting().t().strides).toEqual([24, 1, 6]);
  expect(counting().slice([1], null, 0).toArray()).toEqual([[24, 30, 36, 42]]);
  expect(zeros([1, 2, 1]).squeeze(-1).shape).toEqual([1, 2]);
  expect(zeros([0, 3]).t().reshape([-1, 6]).shape).toEqual([0, 6]);
});

test("contiguous and share copy only when they must, and always give a tensor of its own", () => {
  const x = counting();
  expect(copiedBy(() => [x.contiguous(), x.t().share()].forEach((each) => each.dispose()))).toBe(0);
  expect(copiedBy(() => x.t().contiguous())).toBe(192);
  expect(copiedBy(() => x.clone())).toBe(192);
  expect(x.t().contiguous().toArray()).toEqual(x.t().toArray());
});

test.each([
  ["reshape", [[5, -1]], "48 elements do not divide by 5"],
  ["reshape", [[-1, -1]], "only one dim"],
  ["reshape", [[0, -1]], "could be anything"],
  ["reshape", [[7]], "int32[2, 4, 6] the shape [7]"],
  ["flatten", [2, 1], "dim 2 comes after dim 1"],
  ["broadcastTo", [[2, 4, 7]], "[2, 4, 7]"],
  ["broadcastTo", [[6]], "[6]"],
  ["squeeze", [0], "not of length 1"],
  ["unsqueeze", [4], "dim 4 is out of range"],
  ["get", [0, -5], "index -5 is out of range for dim 1. The shape is [2, 4, 6]"],
  ["get", [0, 0, 0, 0], "more indices"],
  ["narrow", [1, 3, 2], "2 elements from index 3"],
  ["narrow", [1, 0, -1], "-1 elements"],
  ["slice", [2], "index 2"],
  ["slice", [null, null, null, null], "more ranges"],
  ["transpose", [0, -4], "dim -4"],
  ["permute", [[0, 1]], "needs 3 dims"],
  ["permute", [[0, 2, -1]], "repeats"],
])("%s(%j) is a shape error with the values", (name, args, message) => {
  expectError(() => counting()[name](...args), "ERR_SHAPE", message);
});

test.each([
  ["get", [0.5]],
  ["get", ["0"]],
  ["narrow", [0, 0]],
  ["slice", [[0, 1, 0]]],
  ["slice", ["1:"]],
  ["slice", [[NaN]]],
  ["permute", [0, 1, 2]],
])("%s(%j) is an argument error", (name, args) => {
  expectError(() => counting()[name](...args), "ERR_INVALID_ARGUMENT");
});

test("flattens from a dim, to a dim or all dims, and broadcasts on the left, with no copy", () => {
  const x = zeros([2, 3, 4]);
  const views = [];
  expect(copiedBy(() => views.push(x.flattenFrom(1), x.flattenTo(-2), x.flattenAll(), x.broadcastLeft([5])))).toBe(0);
  expect(views.map((view) => view.shape)).toEqual([[2, 12], [6, 4], [24], [5, 2, 3, 4]]);
  expect(views[3].strides).toEqual([0, 12, 4, 1]);
  expectError(() => x.flattenFrom(3), "ERR_SHAPE", "dim 3 is out of range");
});

test("is Fortran-contiguous when its first dim is the densest and there are no gaps", () => {
  const x = zeros([2, 3]);
  const views = [x, x.t(), x.get(0), x.t().narrow(0, 0, 2), zeros([0, 3]), zeros([1, 3])];
  expect(views.map((view) => view.isFortranContiguous)).toEqual([false, true, true, false, true, true]);
});
