// @module-tag slow
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tableFromArrays } from "apache-arrow";
import { execa } from "execa";
import { expect, test } from "vitest";
import { scope, spawn, stats, tensor } from "../../src/index.js";
import { temporaryFolder } from "../process/support.js";
import { collect, python, root } from "../support.js";
import { expectRejection } from "./support.js";

const VALUE = { result: "value" } as const;

/** Runs a program in a project that has the built package, and all its dependencies but `without`. */
async function runInProject(name, program, without = "", flags: string[] = []) {
  const modules = join(temporaryFolder(), "node_modules");
  mkdirSync(join(modules, "tensorspan"), { recursive: true });
  for (const each of readdirSync(`${root}node_modules`)) {
    if (each !== without) symlinkSync(`${root}node_modules/${each}`, join(modules, each));
  }
  for (const each of ["package.json", "dist"])
    cpSync(root + each, join(modules, "tensorspan", each), { recursive: true });
  for (const each of ["python", "prebuilds"]) symlinkSync(root + each, join(modules, "tensorspan", each));
  writeFileSync(join(modules, "..", name), program);
  return (await execa(process.execPath, [...flags, join(modules, "..", name)], { env: { TENSORSPAN_PYTHON: python } }))
    .stdout;
}

const FETCH = `import("tensorspan").then(async ({ spawn }) => {
  const py = await spawn();
  return py.call("polars:DataFrame", [{ name: ["a"] }], { result: "value" });
})`;

test.each([
  ["app.mjs", 'import * as arrow from "apache-arrow";'],
  ["app.cjs", 'const arrow = require("apache-arrow");'],
])("a table is one of the build of apache-arrow that %s uses", async (name, start) => {
  const program = `${start}
${FETCH}.then((table) => {
  const copy = arrow.tableFromIPC(arrow.tableToIPC(table.assign(arrow.tableFromArrays({ kind: ["x"] }))));
  console.log(table instanceof arrow.Table, JSON.stringify(copy.toArray()));
});`;
  expect(await runInProject(name, program)).toBe('true [{"name":"a","kind":"x"}]');
  // Older releases of Node cannot require an ES module.
  const older = ["--no-experimental-require-module"].filter((flag) => process.allowedNodeEnvironmentFlags.has(flag));
  expect(await runInProject(name, program, "", older)).toBe('true [{"name":"a","kind":"x"}]');
});

test("without apache-arrow all else works, and a table's error gives the command", async () => {
  const program = `${FETCH}.catch((error) => console.log(error.code, error.message));`;
  expect(await runInProject("app.mjs", program, "apache-arrow")).toMatch(
    /^ERR_MISSING_MODULE .*npm install apache-arrow/,
  );
});

test("without pyarrow Polars works, and pandas' error gives the command", async () => {
  await using py = await spawn({ python });
  await py.call("builtins:exec", ["import sys; sys.modules['pyarrow'] = None", {}]);
  const table = await py.call<any>("polars:DataFrame", [{ x: [1.5] }], VALUE);
  for (const each of [table, tableFromArrays({ x: [1.5] })]) expect(await py.eval`${each}.rows()`).toEqual([[1.5]]);
  await expectRejection(py.call("pandas:DataFrame", [{ x: [1] }], VALUE), "ERR_MISSING_MODULE", /pip install pyarrow$/);
});

test("an annotation counts though its library is imported only for type checkers", async () => {
  await using py = await spawn({ python, cwd: `${root}test/conformance/fixtures` });
  expect((await py.call<any>("./tables.py:as_polars", [{ tables: [tableFromArrays({ x: [1] })] }]))[0]).toBe(
    "polars.DataFrame",
  );
  expect((await py.call<any>("./tables.py:pixels", [tensor([[1]], { dtype: "uint8" })]))[0]).toBe("L");
});

test("a table views shared memory, which outlives its scope and worker and goes with its buffers", async () => {
  const py = await spawn({ python, cwd: `${root}test/conformance/fixtures` });
  await collect();
  const before = stats();
  let column;
  await scope(async () => void (column = (await py.call<any>("./tables.py:make", ["large"], VALUE)).getChild("x")));
  await py.close();
  gc!();
  expect([column.at(-1), stats().copies]).toEqual([2 ** 20 - 1, before.copies]);
  expect(stats().liveBytes - before.liveBytes).toBeGreaterThan(2 ** 23);
  column = undefined;
  await expect.poll(() => (gc!(), stats().liveBytes)).toBeLessThanOrEqual(before.liveBytes);
});
