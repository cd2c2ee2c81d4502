import { copyFileSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, inject, it } from "vitest";
import { packageRoot } from "../../src/environment/index.js";
import { createEnvironment, extendEnvironment } from "../../src/setup/environments.js";
import { inspectPython } from "../../src/setup/python.js";
import { findToolchain } from "../../src/setup/toolchain.js";
import { checkoutPython, scratch } from "../environment/fixtures.js";
import { APP, expectNotices } from "./project.js";
import { context, findPython, PYTHONS } from "./runtimes.js";
import { reusingObjects, shellIn } from "./shell.js";

const work = realpathSync(mkdtempSync(join(tmpdir(), "tensorspan-wheel-")));
let wheel;

beforeAll(async () => {
  const clone = join(work, "clone");
  await execa`git clone --quiet ${inject("repository")} ${clone}`;
  // A wheel's build fetches no library, so it gets those that set-up had to fetch for this machine.
  const { prefixes } = await findToolchain(await inspectPython(checkoutPython, context), false, context);
  const sh = shellIn(clone, { ...reusingObjects(clone), CMAKE_PREFIX_PATH: prefixes.join(delimiter) });
  const wheels = join(work, "wheels");
  await sh`${checkoutPython} -m pip wheel --no-deps --config-settings build-dir=build --wheel-dir ${wheels} .`;
  wheel = join(wheels, readdirSync(wheels)[0]);
});
afterAll(() => rmSync(work, { recursive: true, force: true }));

it("is for the stable ABI, and has the licences and no tests", async () => {
  expect(wheel).toMatch(/\/tensorspan-.*-cp311-abi3-/);
  const folder = scratch();
  await execa`${checkoutPython} -m zipfile --extract ${wheel} ${folder}`;
  const files = readdirSync(folder, { recursive: true });
  expect(files.join("\n")).not.toMatch(/test_driver|tests\//);
  const notices = files.find((file) => file.endsWith(".dist-info/licenses/THIRD-PARTY-NOTICES.txt"));
  expectNotices(readFileSync(join(folder, notices), "utf8"));
});

it("raises a cancel only at safe places in the newest Python's bytecode", async () => {
  const cwd = scratch();
  const python = await createEnvironment(await findPython("newest"), join(cwd, "env"), context);
  await extendEnvironment(await inspectPython(python, context), [wheel, "pytest"], context);
  copyFileSync(join(packageRoot, "python/tests/test_cancel_places.py"), join(cwd, "test_cancel_places.py"));
  expect((await execa({ cwd })`${python} -m pytest -q test_cancel_places.py`).stdout).toMatch(/\d+ passed/);
});

it.each(PYTHONS)("works without Node on Python %s", async (version) => {
  const cwd = scratch();
  const python = await createEnvironment(await findPython(version), join(cwd, "env"), context);
  await extendEnvironment(await inspectPython(python, context), [wheel], context);
  const alone = execa({ cwd, env: { PATH: dirname(python) }, extendEnv: false });
  const { stdout } = await alone`${python} ${join(APP, "alone.py")}`;
  expect(stdout.split("\n")).toEqual(["[0, 5, 0]", ...Array(3).fill("[0, 1, 2] 7")]);
  expect((await alone`${python} -m tensorspan keygen server`).stdout).toContain("server.key");
});
