import { inspect } from "node:util";
import { expect, test } from "vitest";
import { allclose, equal, scope, stats, tensor, zeros } from "../../src/index.js";
import { start } from "../process/support.js";
import { expectError } from "../support.js";

const float64 = (values) => tensor(values, { dtype: "float64" });

test("equal and allclose answer as PyTorch does", async () => {
  const { py } = await start({ arrays: "torch" });
  const values = [0, -0, 1e-9, 1, 1 + 5e-6, 1.001, 1.1, NaN, Infinity, -Infinity];
  const tensors = [...values.map((value) => float64([2, value])), float64([2]), float64([[2, 1]]), float64(2)];
  for (const [a, b] of tensors.flatMap((first) => tensors.map((second) => [first, second]))) {
    const close = (options?) => py.call("torch:allclose", [a, b], { kwargs: options });
    expect(
      [a.equal(b), a.allclose(b), allclose(a, b, { rtol: 0.095, atol: 0, equalNan: true })],
      `${inspect(a)} ${inspect(b)}`,
    ).toEqual([
      await py.call("torch:equal", [a, b]),
      await close(),
      await close({ rtol: 0.095, atol: 0, equal_nan: true }),
    ]);
  }
});

test("equal compares values exactly, across dtypes and strides", () => {
  expect(equal(tensor([1, 2]), tensor([1n, 2n]))).toBe(true);
  expect(equal(tensor([2n ** 60n]), tensor([2n ** 60n + 1n]))).toBe(false);
  expect(equal(tensor([1, 2, 3]).slice([null, null, -1]), tensor([3, 2, 1]))).toBe(true);
  expect(equal(zeros([0, 2]), zeros([0, 2]))).toBe(true);
  expect(equal(zeros([0, 2]), zeros([2, 0]))).toBe(false);
});

test("leaves no tensor behind, and names an operand that does not suit", () =>
  scope(() => {
    const x = zeros([2]);
    const before = stats().liveTensors;
    expect([x.equal(x), x.allclose(x)]).toEqual([true, true]);
    expect(stats().liveTensors).toBeLessThanOrEqual(before);
    expectError(() => x.allclose(zeros([3])), "ERR_SHAPE", "a is float32[2] and b is float32[3]");
    expectError(() => x.equal([0, 0] as any), "ERR_INVALID_ARGUMENT", "a tensor");
    expectError(() => x.allclose(x, { atol: -1 }), "ERR_INVALID_ARGUMENT", "atol");
  }));

test("JavaScript's operators take a tensor of one element for its value, and refuse any other as a number", () => {
  const [loss, pair, complex]: any[] = [tensor(0.25), tensor([1, 2]), tensor({ re: 1, im: 1 })];
  expect([loss < Infinity, loss > 0.3, 1 + loss, Number(tensor([3n]))]).toEqual([true, false, 1.25, 3]);
  expect([`${loss}`, "is " + pair]).toEqual([loss.toString(), `is ${pair.toString()}`]);
  expectError(() => pair < 1, "ERR_SHAPE", "does not have one element");
  expectError(() => complex < 1, "ERR_DTYPE", "complex");
});
