// The casts of these dtypes are compared with PyTorch's, and the operations of the wide dtypes too. What is left to show is
// that each operation gives the wide result, rounded once.
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { cat, randn, scope, tensor, where } from "../../src/tensor/index.js";
import { expectError } from "../support.js";

const OPERATIONS = {
  ...Object.fromEntries(["neg", "sqr", "sqrt", "exp", "log", "tanh"].map((name) => [name, (a) => a[name]()])),
  ...Object.fromEntries(["add", "sub", "mul", "div", "pow"].map((name) => [name, (a, b) => a[name](b)])),
  scale: (a) => a.mul(0.3),
  square: (a) => a.pow(2),
  sum: (a) => a.sum(0),
  mean: (a) => a.transpose(0, 1).mean(),
  matmul: (a, b) => a.matmul(b.transpose(0, 1)),
  cat: (a, b) => cat([a, b], 1),
  indexSelect: (a) => a.indexSelect(1, [3, 0]),
  where: (a, b) => where(a.astype("float32").gt(0.5), a, b),
};

describe.each([
  ["complex32", "complex64", "float16"],
  ["bcomplex32", "complex64", "bfloat16"],
  ["float8_e5m3fnu", "float32", "float8_e5m3fnu"],
] as const)("%s", (dtype, wide, real) => {
  const sample = (seed) => {
    const [re, im] = [seed, seed + 1].map((each) => randn([5, 67], { seed: each }));
    return (wide === "float32" ? re.abs() : im.mul(tensor({ re: 0, im: 1 })).add(re)).astype(dtype);
  };

  test.each(Object.entries(OPERATIONS))("%s gives the wide result, rounded once", (_, operation) =>
    scope(() => {
      const [a, b] = [sample(1), sample(3)];
      const found = operation(a, b);
      expect(found.dtype).toBe(dtype);
      expect(found.toArray()).toEqual(operation(a.astype(wide), b.astype(wide)).astype(dtype).toArray());
    }),
  );

  test("has a real abs, and equals the number that it was made from", () =>
    scope(() => {
      const x = sample(1);
      expect([x.abs().dtype, x.abs().toArray()]).toEqual([real, x.astype(wide).abs().astype(real).toArray()]);
      expect(tensor([0.1, 2], { dtype }).eq(0.1).toArray()).toEqual([true, false]);
    }));
});

test.each(["complex32", "bcomplex32"] as const)("%s shows its values, and refuses what needs an order", (dtype) =>
  scope(() => {
    const values = [{ re: 1.5, im: -2 }];
    const x = tensor(values, { dtype });
    expect([x.toArray(), x.item(), x.data.length]).toEqual([values, values[0], 2]);
    expect(inspect(x)).toContain("[1.5-2i]");
    for (const refused of [() => x.max(), () => x.lt(1), () => x.relu(), () => x.softmax(0), () => x.topk(1)]) {
      expectError(refused, "ERR_DTYPE", dtype);
    }
    expectError(() => tensor([{ re: 0, im: 1e39 }], { dtype }), "ERR_DTYPE", "data[0].im");
  }),
);

test.each([
  ["complex32", "int64", "complex32"],
  ["complex32", "float16", "complex32"],
  ["complex32", "bfloat16", "complex64"],
  ["complex32", "bcomplex32", "complex64"],
  ["bcomplex32", "bfloat16", "bcomplex32"],
  ["bcomplex32", "float32", "complex64"],
  ["bcomplex32", "float64", "complex128"],
] as const)("adds %s and %s as %s, as PyTorch does", (a, b, dtype) =>
  scope(() => {
    const sum = tensor([1], { dtype: b }).add(tensor([{ re: 2, im: 3 }], { dtype: a }));
    expect([sum.dtype, sum.item()]).toEqual([dtype, { re: 3, im: 3 }]);
  }),
);

test("an 8-bit float meets a tensor whose values it cannot hold as those values, not as NaN", () =>
  scope(() => {
    const x = tensor([0.5, 2], { dtype: "float8_e5m3fnu" });
    expect(x.gt(tensor(-1)).toArray()).toEqual([true, true]);
    expect(x.add(tensor([0, -1], { dtype: "int32" })).toArray()).toEqual([0.5, 1]);
    expect(x.astype("float8_e4m3fn").lt(tensor(1000)).toArray()).toEqual([true, true]);
    expectError(() => tensor([-1], { dtype: "float8_e5m3fnu" }), "ERR_DTYPE", "within the range");
  }));
