import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { ones, scope, stats, tensor, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { copiedBy, expectError, runProgram } from "../support.js";

const matrix = (dtype = "float32") => tensor([1, 2, 3, 4, 5, 6], { shape: [2, 3], dtype });

test("treats a vector as a row on the left and a column on the right", () => {
  expect(tensor([1, 10]).matmul(matrix()).toArray()).toEqual([41, 52, 63]);
  expect(
    matrix()
      .matmul(tensor([1, 10, 100]))
      .toArray(),
  ).toEqual([321, 654]);
  expect(
    tensor([1, 2])
      .matmul(tensor([3, 4]))
      .toArray(),
  ).toBe(11);
});

test("gives zeros where there is nothing to sum, even in memory that was used before", () => {
  ones([3, 4]).dispose();
  expect(zeros([3, 0]).matmul(zeros([0, 4])).data).toEqual(new Float32Array(12));
});

test("rounds a 16-bit sum once", () => {
  const many = ones([3000], { dtype: "float16" });
  expect(many.matmul(many).item()).toBe(3000);
});

test.each(["float32", "bfloat16", "int8"])(
  "gives a shared %s result in the caller's scope, and counts no copy",
  (dtype) => {
    const a = matrix(dtype);
    let product;
    const multiply = () => scope(() => void (product = a.t().matmul(a)));
    expect(copiedBy(multiply)).toBe(0);
    expect(product).toMatchObject({ dtype, shape: [3, 3], isShared: true, isContiguous: true, isDisposed: true });
  },
);

test.each([
  [[8, 4], [5, 2], "ERR_SHAPE", "matmul: inner dimensions differ. a is float32[8, 4] and b is float32[5, 2]."],
  [[3], [4], "ERR_SHAPE", "inner dimensions differ"],
  [[2, 1, 1], [3, 1, 1], "ERR_SHAPE", "batch dims do not broadcast. a is float32[2, 1, 1]"],
  [[0, 1, 1], [3, 1, 1], "ERR_SHAPE", "batch dims do not broadcast"],
  [[], [3], "ERR_SHAPE", "at least one dim"],
  [[2 ** 30, 1], [1, 2 ** 30], "ERR_TOO_LARGE", "too large"],
])("refuses %j times %j", async (left, right, code, message) => {
  const [a, b] = [left, right].map((shape) => zeros([]).broadcastTo(shape));
  expectError(() => a.matmul(b), code, message);
  await expectRejection(a.matmulAsync(b), code, message);
});

test("refuses operands of the wrong kind", async () => {
  expectError(() => matrix().matmul(matrix("float64").t()), "ERR_DTYPE", /float32.*float64.*astype/);
  expectError(() => matrix("bool").matmul(matrix("bool").t()), "ERR_DTYPE", "bool");
  expectError(() => matrix().matmul([1, 2, 3]), "ERR_INVALID_ARGUMENT", "a Tensor");
  const gone = matrix().t();
  gone.dispose();
  expectError(() => matrix().matmul(gone), "ERR_DISPOSED");
  await expectRejection(matrix().matmulAsync(gone), "ERR_DISPOSED");
  await expectRejection(matrix().matmulAsync(matrix().t(), { singal: 1 }), "ERR_INVALID_ARGUMENT", "singal");
});

test("matmulAsync outlives its operands, runs beside others, and joins the caller's scope", async () => {
  let products;
  await scope(async () => {
    const pending = [200, 300, 400].map((side) => {
      using a = ones([side, side]);
      return a.matmulAsync(a.t());
    });
    products = await Promise.all(pending);
    expect(products.map(({ data }) => [...new Set(data)])).toEqual([[200], [300], [400]]);
  });
  expect(products.map(({ isDisposed }) => isDisposed)).toEqual([true, true, true]);
});

test("an abort stops a product that would take days, and leaves nothing behind", async () => {
  using long = ones([]).broadcastTo([64, 2 ** 44]);
  using tall = long.t();
  const before = stats().liveBytes;
  const controller = new AbortController();
  const pending = long.matmulAsync(tall, { signal: controller.signal });
  await setTimeout(20);
  controller.abort(new Error("enough"));
  await expect(pending).rejects.toThrow("enough");
  await expect(long.matmulAsync(tall, { signal: controller.signal })).rejects.toThrow("enough");
  expect(stats().liveBytes).toBeLessThanOrEqual(before);
});

test("a program can exit in the middle of a product", async () => {
  const source = `const long = T.ones([]).broadcastTo([64, 2 ** 44]);
    long.matmulAsync(long.t());
    setTimeout(() => process.stdout.write("1", () => process.exit()), 20);`;
  expect(await runProgram(source)).toBe(1);
});
