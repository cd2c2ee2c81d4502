// test/compute/pytorch/casts.ts compares the values of every cast with those of other libraries.
import { expect, test } from "vitest";
import { tensor } from "../../src/tensor/index.js";
import { expectError } from "../support.js";

test("casts a strided view in row-major order", () => {
  const base = tensor(
    Int32Array.from({ length: 3000 }, (_, i) => i),
    { shape: [1000, 3] },
  );
  const view = base.t().slice(null, [null, null, -1]);
  expect(view.astype("float64").toArray()).toEqual(view.toArray());
});

test("gives new memory even for the same dtype, with the bits of a NaN intact", () => {
  const original = tensor(Uint16Array.of(0x7c01), { dtype: "float16" });
  const copy = original.astype("float16");
  original.data[0] = 0;
  expect(copy.data[0]).toBe(0x7c01);
  expectError(() => original.astype("half"), "ERR_DTYPE", "'half'");
});
