// A user's project, and what must work in it.
import { cpSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { packageRoot } from "../../src/environment/index.js";
import { scratch } from "../environment/fixtures.js";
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
