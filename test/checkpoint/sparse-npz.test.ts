import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { load, save } from "../../src/index.js";
import { cliJson } from "../cli/support.js";
import { temporaryFolder } from "../process/support.js";
import { python } from "../support.js";

const DENSE = [
  [0, 0, 5, 0],
  [7, 0, 0, 1],
];
const FORMATS = ["csr", "csc", "coo", "bsr", "dia"];

test("SciPy's sparse files load, are inspected, and save as files that SciPy loads", { tags: ["slow"] }, async () => {
  const cwd = temporaryFolder();
  const scipy = (line) =>
    execa(python, ["-c", `import scipy.sparse as sp\nfor name in ${JSON.stringify(FORMATS)}: ${line}`], { cwd });
  await scipy(`sp.save_npz(name, sp.csr_matrix(${JSON.stringify(DENSE)}, dtype="f4").asformat(name))`);
  for (const name of FORMATS) {
    using matrix: any = await load(join(cwd, `${name}.npz`));
    using dense = matrix.toDense();
    expect([matrix.layout, dense.toArray()]).toEqual([name === "coo" ? "sparse_coo" : "sparse_csr", DENSE]);
    await save(join(cwd, `${name}-again.npz`), matrix);
  }
  const { stdout } = await scipy(`print(sp.load_npz(f"{name}-again.npz").toarray().tolist())`);
  expect(stdout.split("\n").map((line) => JSON.parse(line))).toEqual(FORMATS.map(() => DENSE));
  const { json } = await cliJson(["inspect", join(cwd, "dia.npz"), "--stats"]);
  expect(json.tensors).toMatchObject([{ layout: "sparse_csr", shape: [2, 4], stats: { max: 7, mean: 13 / 8 } }]);
});
