import { expect, test } from "vitest";
import { rand, scope, tensor } from "../../../src/index.js";

export function reductions(oracle) {
  test("treats NaN, infinities and ties as PyTorch does", async () => {
    const x = tensor([
      [1, NaN, 3, NaN],
      [2, 2, -1, -1],
      [-Infinity, -Infinity, -Infinity, -Infinity],
      [Infinity, 0, Infinity, -Infinity],
      [-Infinity, 1e30, -1e30, 1e30],
    ]);
    const names = { sum: "sum", mean: "mean", min: "amin", max: "amax", argmin: "argmin", argmax: "argmax" };
    for (const [ours, theirs] of Object.entries({ ...names, softmax: "softmax" })) {
      expect([ours, x[ours](1).toJSON()]).toEqual([ours, (await oracle.lib.in_torch(theirs, x, 1)).toJSON()]);
    }
    for (const largest of [true, false]) {
      const expected = await oracle.lib.in_torch("topk", x, 3, 1, largest);
      expect(x.topk(3, { largest }).values.toJSON()).toEqual(expected.toJSON());
    }
  });

  test("sums 64 MiB at least as accurately as PyTorch, give or take a rounding", async () => {
    using flat = rand([2 ** 24], { seed: 1 });
    for (const [columns, dims] of [
      [4096, null],
      [4096, 0],
      [4096, 1],
      [16, 0],
      [2, 0],
    ]) {
      await scope(async () => {
        const x = flat.reshape([-1, columns]);
        const [ours, theirs] = await oracle.lib.sum_errors(x, dims, x.sum(dims));
        expect(ours, `${columns} columns, dim ${dims}`).toBeLessThanOrEqual(theirs + 2 ** -24);
      });
    }
  });
}
