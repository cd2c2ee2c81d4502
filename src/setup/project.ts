import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { ancestors, findInterpreter, FROM_PATH } from "../environment/discover.js";
import { packageRoot } from "../environment/paths.js";
import { checkPackages, workerRequirements } from "../environment/requirements.js";
import { TensorspanError } from "../errors.js";
import { type Context, report } from "./command.js";
import { createEnvironment, extendEnvironment } from "./environments.js";
import { buildNative, checkNative } from "./native.js";
import { inspectPython, inspectUsablePython, type Python } from "./python.js";

/**
 * Makes a plain `spawn()` work from `cwd`, with `packages` importable.
 *
 * It prepares the very interpreter that `spawn()` would choose. Only the last resort, the system's `python3`, is left
 * alone: the project gets a `.venv`, which comes before it in the search.
 */
export async function setUpProject(cwd: string, packages: readonly string[], context: Context): Promise<Python> {
  const requirements = [...workerRequirements, ...checkPackages(packages, cwd)];
  const found = findInterpreter({ cwd, env: context.env });
  let python = await inspectUsablePython(found, context);
  if (found.source === FROM_PATH) {
    const venv = join(projectRoot(cwd), ".venv");
    report(`creating ${venv} with Python ${python.version}`);
    python = await inspectPython(await createEnvironment(python, venv, context), context);
    requirements.push("pip");
  }
  await extendEnvironment(python, requirements, context);
  await ensureNative(python, context);
  return python;
}

function projectRoot(cwd: string): string {
  return ancestors(cwd).find((folder) => existsSync(join(folder, "package.json"))) ?? cwd;
}

async function ensureNative(python: Python, context: Context): Promise<void> {
  try {
    await checkNative(python, context);
    return;
  } catch {
    report("building the native code, since the package has none that loads here");
  }
  // The results go into the package anyway, and a compiler cache sees the same relative paths in every project.
  const buildDir = await mkdtemp(join(packageRoot, "build-")).catch((cause: unknown) => {
    const message = `Cannot build the native code, since ${packageRoot} cannot be written to. Run set-up as its owner.`;
    throw new TensorspanError("ERR_SETUP", message, { cause });
  });
  try {
    await buildNative({ python, buildDir, warningsAsErrors: false }, context);
  } finally {
    await rm(buildDir, { recursive: true, force: true });
  }
  await checkNative(python, context);
}
