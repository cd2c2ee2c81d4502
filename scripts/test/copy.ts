import { cp, rm, symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import { context, type Place } from "../commands.js";
import { ensureVenv } from "../venv.js";

const FOLDERS = ["bin", "dist", "protocol", "python", "src", "test"];
const SETTINGS = ["package.json", "pyproject.toml", "tsconfig.json", "tsconfig.build.json", "vitest.config.ts"];

/** Copies the checkout around the binaries of another build, which the package then loads as it would any others. */
export async function copyCheckoutInto(buildDir: string, name: string): Promise<Required<Place>> {
  const cwd = join(buildDir, name);
  await rm(cwd, { recursive: true, force: true });
  for (const path of [...FOLDERS, ...SETTINGS]) await cp(path, join(cwd, path), { recursive: true });
  await cp(join(buildDir, "package"), cwd, { recursive: true });
  await symlink(resolve("node_modules"), join(cwd, "node_modules"));
  await symlink(buildDir, join(cwd, "build"));
  const { python } = await ensureVenv(context, cwd);
  return { cwd, env: { TENSORSPAN_PYTHON: python.path, TENSORSPAN_BUILD_DIR: undefined } };
}
