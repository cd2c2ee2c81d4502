import { expect, test } from "vitest";
import {
  capabilities,
  div,
  floorDiv,
  ones,
  scope,
  setThreads,
  stats,
  sub,
  tensor,
  where,
  zeros,
} from "../../src/index.js";
import { copiedBy, expectError } from "../support.js";

const int32 = (values) => tensor(values, { dtype: "int32" });
const uint8 = (values) => tensor(values, { dtype: "uint8" });

test("refuses an integer division by zero with its values, on any thread, and leaks nothing", () => {
  const divisors = ones([200_000], { dtype: "int32" });
  divisors.data[199_990] = 0;
  const seven = int32([7]);
  const before = stats().liveBytes;
  expectError(() => floorDiv(7, divisors), "ERR_INVALID_ARGUMENT", "integer division of 7 by zero");
  expectError(() => seven.floorDiv(0), "ERR_INVALID_ARGUMENT", "integer division of 7 by zero");
  expect(stats().liveBytes).toBeLessThanOrEqual(before);
  expect(int32([]).floorDiv(0).shape).toEqual([0]);
  expect(tensor([1, -1, 0]).div(0).toArray()).toEqual([Infinity, -Infinity, NaN]);
});

test("div of integers is the true quotient", () => {
  expect(uint8([0, 51, 255]).div(255.0)).toEqual(tensor([0, 0.2, 1]));
  expect(uint8([128]).div(256)).toEqual(tensor([0.5]));
  expect(int32([1, -1, 0]).div(0)).toEqual(tensor([Infinity, -Infinity, NaN]));
  expect(tensor([1n], { dtype: "uint64" }).div(int32([-4]))).toEqual(tensor([-0.25]));
  expect(div(1, 2).item()).toBe(0.5);
});

test("floorDiv rounds down as Python does, and wraps the lowest value divided by -1", () => {
  expect(int32([7, -7, -8]).floorDiv(2)).toEqual(int32([3, -4, -4]));
  expect(tensor([1, -1, -0], { dtype: "float64" }).floorDiv(0.1).toArray()).toEqual([9, -10, -0]);
  expectError(
    () => ones([1], { dtype: "complex64" }).floorDiv(2),
    "ERR_DTYPE",
    "floorDiv is not defined for complex64",
  );
  expect(
    int32(-(2 ** 31))
      .floorDiv(-1)
      .item(),
  ).toBe(-(2 ** 31));
  expect(
    tensor(-(2n ** 63n))
      .floorDiv(-1n)
      .item(),
  ).toBe(-(2n ** 63n));
});

test("wraps a number that is out of range only where that changes nothing", () => {
  const x = uint8([0, 44, 255]);
  expect(x.add(-1).toArray()).toEqual([255, 43, 254]);
  expect(sub(300, x).toArray()).toEqual([44, 0, 45]);
  expect(x.eq(300).toArray()).toEqual([false, false, false]);
  expect(x.gt(-1).toArray()).toEqual([true, true, true]);
  expect(x.lt(tensor(300n)).toArray()).toEqual([true, true, true]);
  expect(
    tensor([2n ** 63n - 1n])
      .lt(2n ** 63n)
      .item(),
  ).toBe(true);
  expectError(() => x.floorDiv(256), "ERR_DTYPE", "256 is out of range for uint8");
  expectError(() => where(x.gt(0), x, -1), "ERR_DTYPE", "-1 is out of range for uint8");
  expectError(() => x.add(2n ** 64n), "ERR_INVALID_ARGUMENT", "within 64 bits");
});

test("keeps every bit of a bigint, and the sign of a zero", () => {
  expect(
    tensor([1n], { dtype: "uint64" })
      .add(2n ** 64n - 2n)
      .item(),
  ).toBe(2n ** 64n - 1n);
  expect(tensor([1]).div(-0).item()).toBe(-Infinity);
});

test("finds a narrow float equal to the number that it was made from", () => {
  expect(tensor([0.1], { dtype: "bfloat16" }).eq(0.1).item()).toBe(true);
  expect(tensor([1], { dtype: "float8_e4m3fn" }).lt(1000).item()).toBe(true);
});

test.each([
  ["float8_e4m3fn", "float8_e5m2", "float32"],
  ["float8_e4m3fn", "bfloat16", "bfloat16"],
  ["float8_e3m4", "int64", "float8_e3m4"],
  ["float8_e8m0fnu", "float16", "float32"],
  ["float8_e5m3fnu", "float16", "float32"],
] as const)("adds %s and %s as %s", (a, b, dtype) => {
  const sum = ones([1], { dtype: a }).add(ones([1], { dtype: b }));
  expect([sum.dtype, sum.item()]).toEqual([dtype, 2]);
});

test("names the operands that do not suit an operation", () => {
  const x = zeros([2, 3]);
  expectError(() => x.add(zeros([2])), "ERR_SHAPE", "a is float32[2, 3] and b is float32[2]");
  expectError(() => where(x.eq(0), 1, zeros([4])), "ERR_SHAPE", "The condition is bool[2, 3], a is 1");
  expectError(() => x.where(1, 2), "ERR_DTYPE", "must be bool");
  expectError(() => where(true as any, 1, 2), "ERR_INVALID_ARGUMENT", "a bool tensor");
  expectError(() => x.mul("2" as any), "ERR_INVALID_ARGUMENT", "'2'");
  expectError(() => x.gelu({ approximate: "fast" as any }), "ERR_INVALID_ARGUMENT", "'fast'");
  expectError(() => x.eq(0).neg(), "ERR_DTYPE", "neg is not defined for bool");
  expectError(() => x.astype("complex64").gt(0), "ERR_DTYPE", "gt is not defined for complex64");
  expectError(() => x.astype("uint64").add(x.astype("int8")), "ERR_DTYPE", "no integer dtype holds both");
  expectError(() => int32([2]).pow(-1), "ERR_INVALID_ARGUMENT", "2 to the negative power -1");
  const long = zeros([1]).broadcastTo([2 ** 40]);
  expectError(() => long.add(long.unsqueeze(1)), "ERR_TOO_LARGE");
  x.dispose();
  expectError(() => ones([1]).add(x), "ERR_DISPOSED");
});

test("gives contiguous, shared results that join the scope and are not counted as copies", () => {
  const x = ones([300, 300]).t();
  const results: any[] = [];
  expect(copiedBy(() => scope(() => void results.push(x.exp(), sub(1, x), x.gt(0).where(x, 0))))).toBe(0);
  for (const result of results) expect(result).toMatchObject({ isShared: true, isContiguous: true, isDisposed: true });
});

test("reports the threads that were set, and refuses a count that makes no sense", () => {
  setThreads(3);
  for (const count of [0, 1.5, 1025, NaN, "2"]) expectError(() => setThreads(count as any), "ERR_INVALID_ARGUMENT");
  expect(capabilities()).toMatchObject({ blas: false, threads: 3 });
});
