import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { expect, inject, it } from "vitest";
import {
  COMMAND,
  expectToWork,
  EXTENSION,
  INSTALLED,
  installInNewProject,
  pathWithOnly,
  PREBUILDS,
} from "./project.js";
import { findNode, findPython } from "./runtimes.js";
import { reusingObjects, shellIn } from "./shell.js";

const url = `git+${pathToFileURL(inject("repository")).href}`;

it("builds the native code at set-up, and then works on the oldest and the newest versions", async () => {
  // Nested, Node's headers lie where they do in a checkout, which lets ccache reuse the addon's objects.
  const cwd = await installInNewProject(["--install-strategy=nested", url]);
  const installed = join(cwd, INSTALLED);
  expect(existsSync(join(installed, PREBUILDS))).toBe(false);
  const sh = shellIn(cwd, reusingObjects(installed));
  await sh`npx tensorspan setup`;
  expect(readdirSync(installed).filter((name) => name.startsWith("build"))).toEqual([]);
  await expectToWork(sh);

  rmSync(join(cwd, ".venv"), { recursive: true });
  const python = await findPython("newest");
  for (const version of ["22", "24"]) {
    const newer = shellIn(cwd, { PATH: pathWithOnly(await findNode(version), python) });
    await newer`${COMMAND} setup`;
    const versions = { node: expect.stringMatching(`^${version}`), python: python.version };
    expect(await expectToWork(newer, "require.cjs")).toEqual(versions);
  }
});

it("compiles its TypeScript at set-up when npm ran no scripts", async () => {
  const cwd = await installInNewProject(["--ignore-scripts", url]);
  // The test above builds the native code.
  const built = [PREBUILDS, EXTENSION].map((path) => `package/${path}`);
  await execa`tar -xf ${inject("tarball")} -C ${join(cwd, INSTALLED)} --strip-components 1 ${built}`;
  const sh = shellIn(cwd);
  await sh`npx tensorspan setup`;
  await expectToWork(sh);
});
