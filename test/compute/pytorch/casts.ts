import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { dtypeTable } from "../../../src/tensor/dtype.js";
import { scope } from "../../../src/tensor/index.js";
import { testEachSet } from "../instruction-sets.js";
import { castDigests, read } from "./cast-cases.js";

/** Gives the first position at which the bits differ, where one NaN is as good as another. */
function firstDifference(actual, expected, type) {
  const [left, right] = [actual.data, expected.data];
  const [leftValues, rightValues] = [actual, expected].map(
    (t) => (type.kind === "float" ? t.astype("float64") : type.kind === "complex" ? t.astype("complex128") : t).data,
  );
  for (let i = 0; i < right.length; i++) {
    if (!Object.is(left[i], right[i]) && !(Number.isNaN(leftValues[i]) && Number.isNaN(rightValues[i]))) return i;
  }
  return -1;
}

export function casts(oracle) {
  let folder;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "tensorspan-casts-"));
    await oracle.lib.write_cases(
      folder,
      dtypeTable.map(({ name }) => name),
    );
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  // The inputs are every value of the 8- and 16-bit types. For wider ones, they are both sides of every tie of every
  // narrow float, and noise.
  test.each(dtypeTable)("casts $name to every dtype as NumPy, ml_dtypes and PyTorch do", (from) => {
    using source = read(folder, from.name, from);
    expect(source.size).toBeGreaterThanOrEqual(from.kind === "bool" ? 2 : Math.min(256 ** from.itemSize, 4096));
    for (const to of dtypeTable.filter((row) => row !== from)) {
      scope(() => {
        const actual = source.astype(to.name);
        const expected = read(folder, `${from.name}-${to.name}`, to);
        expect(actual.shape).toEqual(expected.shape);
        const at = firstDifference(actual, expected, to);
        expect(at, `to ${to.name}: ${source.data[at]} gave ${actual.data[at]}, not ${expected.data[at]}`).toBe(-1);
      });
    }
  });

  let expected;
  testEachSet("every cast gives the bits that were checked", async (run) => {
    expected ??= castDigests(folder);
    expect(Object.keys(expected)).toHaveLength(dtypeTable.length ** 2);
    expect(await run(new URL("cast-cases.ts", import.meta.url), "castDigests", folder)).toEqual(expected);
  });
}
