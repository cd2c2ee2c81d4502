import { existsSync } from "node:fs";
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { findInterpreter, interpreterIn } from "../src/environment/discover.js";
import { shellCommand } from "../src/environment/install-command.js";
import { packageRoot } from "../src/environment/paths.js";
import { workerRequirements } from "../src/environment/requirements.js";
import type { Context } from "../src/setup/command.js";
import { cachedEnvironment, createEnvironment } from "../src/setup/environments.js";
import { inspectUsablePython, type Python } from "../src/setup/python.js";

const LAUNCHER_HEADER = "#!/bin/sh\n# Written by `npm run setup`.\n";

/**
 * Leaves a `.venv` that imports this checkout's `tensorspan` and the development packages. The packages are gigabytes
 * and live in the user's cache, for all checkouts to share; `.venv` only points at them, and takes any later installs.
 * `root` may be a copy of the checkout.
 */
export async function ensureVenv(
  context: Context,
  root: string = packageRoot,
): Promise<{ python: Python; sharedPackages: string }> {
  const venv = join(root, ".venv");
  const python = await inspectUsablePython({ path: await ensureInterpreter(venv, context), source: ".venv" }, context);
  const listed = (await readFile(join(packageRoot, "requirements-dev.txt"), "utf8")).match(/^[^#\s].*$/gm) ?? [];
  const shared = await cachedEnvironment(python, [...workerRequirements, ...listed], context);
  const sharedPackages = join(shared, "../../lib", `python${python.version}`, "site-packages");

  const pth = join(python.sitePackages, "tensorspan-checkout.pth");
  // Unlike a plain line, addsitedir also reads the .pth files of the shared packages.
  const paths = `${join(root, "python")}\nimport site; site.addsitedir(${JSON.stringify(sharedPackages)})\n`;
  if ((await readText(pth)) !== paths) {
    await writeLaunchers(dirname(shared), python.path);
    await writeFile(pth, paths);
  }
  return { python, sharedPackages };
}

async function ensureInterpreter(venv: string, context: Context): Promise<string> {
  if (existsSync(interpreterIn(venv))) return interpreterIn(venv);
  const base = await inspectUsablePython(findInterpreter({ cwd: packageRoot, env: context.env }), context);
  return createEnvironment(base, venv, context);
}

/** Puts the shared packages' commands in `.venv/bin`, the Python ones running on `.venv`'s own interpreter. */
async function writeLaunchers(sharedBin: string, python: string): Promise<void> {
  for (const entry of await readdir(sharedBin, { withFileTypes: true })) {
    const launcher = join(dirname(python), entry.name);
    const existing = await readText(launcher);
    if (!entry.isFile() || (existing !== undefined && !existing.startsWith(LAUNCHER_HEADER))) continue;
    const program = join(sharedBin, entry.name);
    const isScript = (await readFile(program)).subarray(0, 2).toString() === "#!";
    const command = shellCommand(isScript ? [python, program] : [program]);
    await rm(launcher, { force: true });
    await writeFile(launcher, `${LAUNCHER_HEADER}exec ${command} "$@"\n`, { mode: 0o755 });
  }
}

function readText(path: string): Promise<string | undefined> {
  return readFile(path, "utf8").catch(() => undefined);
}
