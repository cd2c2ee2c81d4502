import { inspect } from "node:util";
import { expect, test } from "vitest";
import { allclose, tensor } from "../../../src/index.js";

const float64 = (values) => tensor(values, { dtype: "float64" });

export function equality(worker) {
  test("equal and allclose answer as PyTorch does", async () => {
    const { py } = worker;
    const values = [0, -0, 1e-9, 1, 1 + 5e-6, 1.001, 1.1, NaN, Infinity, -Infinity];
    const tensors = [...values.map((value) => float64([2, value])), float64([2]), float64([[2, 1]]), float64(2)];
    for (const [a, b] of tensors.flatMap((first) => tensors.map((second) => [first, second]))) {
      const close = (options?) => py.call("torch:allclose", [a, b], { arrays: "torch", kwargs: options });
      expect(
        [a.equal(b), a.allclose(b), allclose(a, b, { rtol: 0.095, atol: 0, equalNan: true })],
        `${inspect(a)} ${inspect(b)}`,
      ).toEqual([
        await py.call("torch:equal", [a, b], { arrays: "torch" }),
        await close(),
        await close({ rtol: 0.095, atol: 0, equal_nan: true }),
      ]);
    }
  });
}
