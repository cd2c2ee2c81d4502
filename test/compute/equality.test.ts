import { expect, test } from "vitest";
import { equal, scope, stats, tensor, zeros } from "../../src/index.js";
import { expectError } from "../support.js";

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
