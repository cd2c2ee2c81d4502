import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, inject, it } from "vitest";
import { tool } from "../../scripts/tools.js";
import { isAtLeast } from "../../src/setup/environments.js";
import { makeVenv, scratch } from "../environment/fixtures.js";
import {
  COMMAND,
  expectNotices,
  expectTarballToWork,
  expectToWork,
  EXTENSION,
  INSTALLED,
  installInNewProject,
  pathWithOnly,
  PREBUILDS,
} from "./project.js";
import { NODES, ownPython } from "./runtimes.js";
import { shellIn } from "./shell.js";

const tarball = inject("tarball");
const BINARIES = [`${PREBUILDS}/tensorspan.node`, `${PREBUILDS}/libtensorspan.so`, EXTENSION];

async function unpack() {
  const folder = scratch();
  await execa`tar -xf ${tarball} -C ${folder} --strip-components 1`;
  return folder;
}

async function readelf(flag) {
  const cwd = await unpack();
  return (await execa({ cwd, env: { LC_ALL: "C" } })`readelf ${flag} ${BINARIES}`).stdout;
}

describe("the tarball of a fresh clone", () => {
  it("has the binaries, and no tests, build folder or install script", async () => {
    const { stdout } = await execa`tar -tf ${tarball}`;
    for (const binary of BINARIES) expect(stdout.split("\n")).toContain(`package/${binary}`);
    expect(stdout).not.toMatch(/test_driver|\/tests?\/|\/fuzz\/|\/build[-/]|binding\.gyp|__pycache__/);
    const { scripts, engines } = JSON.parse(readFileSync(join(await unpack(), "package.json"), "utf8"));
    expect(Object.keys(scripts).filter((name) => /^(pre|post)?install$/.test(name))).toEqual([]);
    expect(engines.node).toBe(`>=${NODES[0]}`);
  });

  it("depends only on the C and C++ runtime", async () => {
    const needed = (await readelf("--dynamic")).match(/(?<=Shared library: \[)[^\]]+/g);
    expect(needed).toContain("libc.so.6");
    expect(needed.filter((name) => !/^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux)/.test(name))).toEqual([]);
  });

  // docs/install.md states these floors for a build on Debian 12. A newer system raises them.
  const isDebian12 = process.report.getReport().header.glibcVersionRuntime === "2.36";
  it.runIf(isDebian12)("needs nothing newer than glibc 2.35 and GCC 12's libstdc++", async () => {
    const listing = await readelf("--version-info");
    for (const [library, floor] of Object.entries({ GLIBC: "2.35", GLIBCXX: "3.4.30" })) {
      const versions = listing.match(new RegExp(`(?<=Name: ${library}_)[\\d.]+`, "g"));
      expect(versions.filter((version) => !isAtLeast(floor, version))).toEqual([]);
    }
  });

  it("has the licence of each library that it contains", async () => {
    const notices = readFileSync(join(await unpack(), PREBUILDS, "THIRD-PARTY-NOTICES.txt"), "utf8");
    expectNotices(notices, ["node-api-headers", "node-addon-api"]);
  });

  it("passes publint and arethetypeswrong", async () => {
    const sh = shellIn(scratch(), { NO_COLOR: "1" });
    expect((await sh`${tool("publint")} run ${tarball} --strict`).stdout).toContain("All good");
    // The profile allows that `require` gets an ES module, which the tests below run.
    const { stdout } = await sh`${tool("attw")} ${tarball} --profile esm-only --format json`;
    expect(JSON.parse(stdout).analysis.types).toMatchObject({ kind: "included" });
  });
});

describe("installed with no scripts and no compiler", () => {
  it("works on this Node with the checkout's Python", async () => {
    expect(await expectTarballToWork(process.execPath, await ownPython())).toBe(process.versions.node);
  });

  it("says what is missing where a binary is absent or does not load", async () => {
    const cwd = await installInNewProject(["--ignore-scripts", tarball]);
    const sh = shellIn(cwd, { PATH: pathWithOnly(process.execPath, await ownPython()) });
    await sh`${COMMAND} setup six`;
    expect((await sh`.venv/bin/python -m pip list`).stdout).toMatch(/^six /m);
    expect((await sh`${COMMAND} setup six`).stderr).not.toMatch(/installing|building|creating/);

    for (const binary of [EXTENSION, BINARIES[0]]) {
      const path = join(cwd, INSTALLED, binary);
      for (const damage of [() => writeFileSync(path, "built for some other system"), () => rmSync(path)]) {
        damage();
        await expect(sh`node import.mjs`).rejects.toThrow("tensorspan setup");
        await expect(sh`${COMMAND} setup`).rejects.toThrow(/C\+\+20 compiler is missing\. Install it with:\n {2}\w/);
      }
    }
  });
});

it("sets up the active environment, and makes no other", async () => {
  const active = scratch();
  const python = makeVenv(active);
  const cwd = await installInNewProject([tarball]);
  const sh = shellIn(cwd, { VIRTUAL_ENV: active });
  await expect(sh`node import.mjs`).rejects.toThrow(/pip install .*pyzmq/);
  expect((await sh`npx tensorspan setup`).stderr).toContain(`for ${python}`);
  await expectToWork(sh);
  expect(existsSync(join(cwd, ".venv"))).toBe(false);
});

it("has declarations that a strict program compiles against", async () => {
  const cwd = await installInNewProject([tarball, "@types/node@20"]);
  const program = `import { spawn, tensor } from "tensorspan";
    await using py = await spawn();
    export const data: Float32Array = tensor([1]).data;
    // @ts-expect-error
    tensor([1]).astype("float33");`;
  writeFileSync(join(cwd, "main.mts"), program);
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
  const tsc = execa({ cwd, preferLocal: true, localDir: process.cwd(), reject: false });
  expect(await tsc`tsc ${flags} main.mts`).toMatchObject({ stdout: "", exitCode: 0 });
});
