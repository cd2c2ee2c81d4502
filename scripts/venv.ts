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

const EXAMPLE_REQUIREMENTS = "examples/digits/requirements.txt";

/**
 * Leaves a `.venv` that imports this checkout's `tensorspan` and the development packages. The packages are gigabytes
 * and live in the user's cache, for all checkouts to share; `.venv` only points at them, and takes any later installs.
 * `root` may be a copy of the checkout.
 */
export async function ensureVenv(
  context: Context,
  root: string = packageRoot,
): Promise<{ python: Python; sharedPackages: string }> {
  const python = await ensureInterpreter(root, context);
  const files = [EXAMPLE_REQUIREMENTS, "requirements-dev.txt"];
  return { python, sharedPackages: await pointAtPackages(python, files, root, context) };
}

/** Leaves a `.venv` with what the first example imports. A `.venv` that has packages already is left as it is. */
export async function ensureExampleVenv(context: Context): Promise<Python> {
  const python = await ensureInterpreter(packageRoot, context);
  const current = /addsitedir\((".*")\)/.exec((await readText(pathFileOf(python))) ?? "")?.[1];
  if (!current || !existsSync(JSON.parse(current) as string)) {
    await pointAtPackages(python, [EXAMPLE_REQUIREMENTS], packageRoot, context);
  }
  return python;
}

/** Points `python` at a cached environment with the requirements that `files` list, and returns its site-packages. */
async function pointAtPackages(python: Python, files: string[], root: string, context: Context): Promise<string> {
  const texts = await Promise.all(files.map((file) => readFile(join(packageRoot, file), "utf8")));
  const listed = texts.join("\n").match(/^\w.*$/gm) ?? [];
  const shared = await cachedEnvironment(python, [...workerRequirements, ...listed], context);
  const sharedPackages = join(shared, "../../lib", `python${python.version}`, "site-packages");

  // Unlike a plain line, addsitedir also reads the .pth files of the shared packages.
  const paths = `${join(root, "python")}\nimport site; site.addsitedir(${JSON.stringify(sharedPackages)})\n`;
  if ((await readText(pathFileOf(python))) !== paths) {
    await writeLaunchers(dirname(shared), python.path);
    await writeFile(pathFileOf(python), paths);
  }
  return sharedPackages;
}

function pathFileOf(python: Python): string {
  return join(python.sitePackages, "tensorspan-checkout.pth");
}

async function ensureInterpreter(root: string, context: Context): Promise<Python> {
  const venv = join(root, ".venv");
  if (!existsSync(interpreterIn(venv))) {
    const base = await inspectUsablePython(findInterpreter({ cwd: packageRoot, env: context.env }), context);
    await createEnvironment(base, venv, context);
  }
  return inspectUsablePython({ path: interpreterIn(venv), source: ".venv" }, context);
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
