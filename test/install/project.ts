// A user's project, and what must work in it.
import { cpSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject } from "vitest";
import { packageRoot } from "../../src/environment/index.js";
import { scratch } from "../environment/fixtures.js";
import { NODES } from "./runtimes.js";
import { shellIn } from "./shell.js";

export const APP = join(packageRoot, "test/install/app");
export const PREBUILDS = `prebuilds/${process.platform}-${process.arch}`;
export const EXTENSION = "python/tensorspan/_native.abi3.so";
export const INSTALLED = "node_modules/tensorspan";
export const COMMAND = "node_modules/.bin/tensorspan";

/** Makes a project in an empty folder, and runs `npm install` there. */
export async function installInNewProject(args) {
  const cwd = scratch();
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ private: true }));
  await shellIn(cwd)`npm install --prefer-offline --no-audit ${args}`;
  cpSync(APP, cwd, { recursive: true });
  return cwd;
}

/** A `PATH` with one Node and one Python and nothing else, so no compiler. */
export function pathWithOnly(node, python) {
  const bin = scratch();
  symlinkSync(node, join(bin, "node"));
  symlinkSync(python.base, join(bin, "python3"));
  return bin;
}

/** Runs the program and the command. Returns the versions that they ran on. */
export async function expectToWork(sh, entry = "import.mjs") {
  const { node, python, ...seen } = JSON.parse((await sh`node ${entry}`).stdout);
  expect(seen).toEqual({
    negated: [-1, -2],
    writtenByPython: [7, 7],
    bornShared: { isShared: true, last: 9, copies: 0 },
    lastAfterDispose: 9,
    isForgottenMemoryFreed: true,
    loaded: [-1, -2],
    loadedByPython: [-1, -2],
  });
  expect((await sh`${COMMAND} inspect model.zt`).stdout).toMatch(/weight +float32/);
  return { node, python };
}

/** Installs the tarball with no scripts and no compiler, and uses it. Returns the version of Node that it ran on. */
export async function expectTarballToWork(node, python) {
  const cwd = await installInNewProject(["--ignore-scripts", inject("tarball")]);
  const sh = shellIn(cwd, { PATH: pathWithOnly(node, python) });
  expect((await sh`${COMMAND} setup`).stdout).toContain(join(cwd, ".venv/bin/python"));
  const versions = { node: (await sh`node -p process.versions.node`).stdout, python: python.version };
  expect(await expectToWork(sh)).toEqual(versions);
  if (versions.node === NODES[0]) await expect(sh`node require.cjs`).rejects.toThrow("ERR_REQUIRE_ESM");
  else expect(await expectToWork(sh, "require.cjs")).toEqual(versions);
  // Set-up has made bytecode even for a package that the program never imports.
  expect(readdirSync(join(cwd, `.venv/lib/python${python.version}/site-packages/numpy/f2py`))).toContain("__pycache__");
  return versions.node;
}

/** `text` must have a licence for each library that the binaries contain. */
export function expectNotices(text, others = []) {
  const sections = text.split(/^===== /m).slice(1);
  const libraries = ["libzstd", "libdeflate", "zlib1g", "libssl", "libutf8proc", "libxxhash", "rapidjson"];
  expect(sections.map((section) => section.split(" ")[0])).toEqual([
    ...libraries.map((name) => `${name}-dev`),
    ...others,
  ]);
  for (const section of sections) expect(section).toMatch(/copyright/i);
  expect(text).toContain("TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION");
}
