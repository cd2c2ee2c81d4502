import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { dtypeTable } from "../../src/tensor/dtype.js";
import { scope, tensor } from "../../src/tensor/index.js";
import { expectError, python, root, runProgram } from "../support.js";

const folder = mkdtempSync(join(tmpdir(), "tensorspan-casts-"));
beforeAll(() => execa(python, [`${root}test/tensor/cast_oracle.py`, folder, ...dtypeTable.map((row) => row.name)]));
afterAll(() => rmSync(folder, { recursive: true }));

function read(name, type) {
  return tensor(new type.array(new Uint8Array(readFileSync(join(folder, name))).buffer), { dtype: type.name });
}

/** The first position at which the bits differ, where one NaN is as good as another. */
function firstDifference(actual, expected, type) {
  const [left, right] = [actual.data, expected.data];
  const [leftValues, rightValues] = [actual, expected].map(
    (t) => (type.kind === "float" ? t.astype("float64") : t).data,
  );
  for (let i = 0; i < right.length; i++) {
    if (!Object.is(left[i], right[i]) && !(Number.isNaN(leftValues[i]) && Number.isNaN(rightValues[i]))) return i;
  }
  return -1;
}

// Every value of the 8- and 16-bit types. For wider ones, both sides of every tie of every narrow float, and noise.
test.each(dtypeTable)("casts $name to every dtype as NumPy, ml_dtypes and PyTorch do", (from) => {
  using source = read(from.name, from);
  expect(source.size).toBeGreaterThanOrEqual(from.kind === "bool" ? 2 : Math.min(256 ** from.itemSize, 4096));
  for (const to of dtypeTable.filter((row) => row !== from)) {
    scope(() => {
      const actual = source.astype(to.name);
      const expected = read(`${from.name}-${to.name}`, to);
      expect(actual.shape).toEqual(expected.shape);
      const at = firstDifference(actual, expected, to);
      expect(at, `to ${to.name}: ${source.data[at]} gave ${actual.data[at]}, not ${expected.data[at]}`).toBe(-1);
    });
  }
});

test("gives the same bits for every cast on every instruction set", async () => {
  const program = `
    import { readFileSync } from "node:fs";
    import { createHash } from "node:crypto";
    import { dtypeTable } from ${JSON.stringify(`${root}src/tensor/dtype.ts`)};
    const digests = {};
    for (const from of dtypeTable) {
      const bytes = new Uint8Array(readFileSync(${JSON.stringify(folder)} + "/" + from.name));
      const source = T.tensor(new from.array(bytes.buffer), { dtype: from.name });
      for (const { name } of dtypeTable) {
        digests[from.name + " to " + name] = T.scope(() => createHash("sha1").update(source.astype(name).data).digest("hex"));
      }
    }
    console.log(JSON.stringify(digests));`;
  const [portable, ...others] = await Promise.all(
    ["portable", "avx2", "avx512"].map((isa) => runProgram(program, { TENSORSPAN_ISA: isa })),
  );
  expect(Object.keys(portable)).toHaveLength(dtypeTable.length ** 2);
  for (const other of others) expect(other).toEqual(portable);
});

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
