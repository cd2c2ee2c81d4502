import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { load, open, save, Tensor, tensor } from "../../src/index.js";
import { expectRejection, pathTo } from "./support.js";

const ROWS = [
  [1, 2, 3],
  [4, 5, 6],
];

test("an .npy loads as the tensor itself, and opens as one entry", async () => {
  const path = pathTo("x.npy");
  await save(path, tensor(ROWS), { sync: false });
  const loaded = await load<any>(path);
  expect(loaded).toBeInstanceOf(Tensor);
  expect(loaded.toArray()).toEqual(ROWS);
  using checkpoint = await open(path);
  expect([checkpoint.format, checkpoint.names]).toEqual(["npy", ["arr_0"]]);
});

test("Fortran order loads as strides", async () => {
  const path = pathTo("x.npy");
  await save(path, tensor(ROWS), { sync: false });
  writeFileSync(path, readFileSync(path, "latin1").replace("False", "True "), "latin1");
  const loaded = await load<any>(path);
  expect(loaded.strides).toEqual([1, 2]);
  expect(loaded.toArray()).toEqual([
    [1, 3, 5],
    [2, 4, 6],
  ]);
});

test.each([false, true])("an .npz keeps nesting and metadata, with compress: %s", async (compress) => {
  const path = pathTo("x");
  await save(
    path,
    { model: { w: tensor(ROWS) }, step: 7 },
    { format: "npz", compress, metadata: { a: 1 }, sync: false },
  );
  const { model, step } = await load<any>(path);
  expect([model.w.toArray(), step]).toEqual([ROWS, 7]);
  using checkpoint = await open(path);
  expect([checkpoint.metadata, checkpoint.info("model.w").encoding]).toEqual([{ a: 1 }, compress ? "deflate" : "raw"]);
});

test("a dtype that NumPy's files cannot name is refused", async () => {
  const saving = save(pathTo("x.npz"), { w: tensor(ROWS, { dtype: "bfloat16" }) });
  await expectRejection(saving, "ERR_UNSUPPORTED", /"w" to .*no dtype for "bfloat16"/);
});
