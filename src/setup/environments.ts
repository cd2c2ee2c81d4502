import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { interpreterIn } from "../environment/discover.js";
import { cached } from "./cache.js";
import { type Context, report, run } from "./command.js";
import { install } from "./installer.js";
import { hashLocalPackages, isLocalFolder } from "./local-packages.js";
import type { Python } from "./python.js";

const LIST_INSTALLED = `
from importlib.metadata import distributions
for found in distributions():
    print(f"{found.name}=={found.version}")`;

/** Makes an empty virtual environment at `folder` and returns its interpreter. */
export async function createEnvironment(python: Python, folder: string, context: Context): Promise<string> {
  // Debian ships ensurepip apart from Python, so pip is installed like any other package.
  await run(`create ${folder}`, [python.base, "-I", "-m", "venv", "--without-pip", folder], context);
  await writeFile(join(folder, ".gitignore"), "*\n");
  return interpreterIn(folder);
}

/** The interpreter of an environment in the user's cache with `requirements`, which is made on first use. */
export async function cachedEnvironment(
  python: Python,
  requirements: readonly string[],
  context: Context,
): Promise<string> {
  const wanted = [...new Set(requirements)].toSorted();
  const key = [python.base, python.version, ...wanted, ...(await hashLocalPackages(wanted))];
  const folder = await cached("environments", key, context, async (cwd) => {
    report(`installing ${wanted.join(", ")} into ${cwd}`);
    const target = await createEnvironment(python, cwd, context);
    const editable = wanted.filter(isLocalFolder);
    const others = wanted.filter((requirement) => !editable.includes(requirement));
    await install(python, { target, requirements: ["pip", ...others], editable, cwd }, context);
  });
  return interpreterIn(folder);
}

/** Adds to an environment of the user's those `requirements` that it lacks. No package in it changes version. */
export async function extendEnvironment(
  python: Python,
  requirements: readonly string[],
  context: Context,
): Promise<void> {
  const installed = await installedPackages(python, context);
  const missing = requirements.filter((requirement) => !isSatisfied(requirement, installed));
  if (missing.length === 0) return;
  report(`installing ${missing.join(", ")} for ${python.path}; the packages that it has keep their versions`);
  const cwd = await mkdtemp(join(tmpdir(), "tensorspan-install-"));
  try {
    const constraints = "installed.txt";
    await writeFile(join(cwd, constraints), [...installed].map(([name, version]) => `${name}==${version}\n`).join(""));
    await install(python, { target: python.path, requirements: missing, constraints, cwd }, context);
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

/** Versions by package name. Of two copies, the first on the module path is the one that is imported. */
async function installedPackages(python: Python, context: Context): Promise<Map<string, string>> {
  const output = await run("list the installed packages", [python.path, "-E", "-P", "-c", LIST_INSTALLED], context);
  const pairs = [...output.matchAll(/^([\w.-]+)==(\d\S*)$/gm)].toReversed();
  return new Map(pairs.map(([, name = "", version = ""]) => [normalize(name), version]));
}

/** Knows `name` and `name>=1.2`, so that a repeated set-up needs no network. The installer judges all other forms. */
function isSatisfied(requirement: string, installed: Map<string, string>): boolean {
  const [, name = "", floor = "0"] = /^([\w.-]+)(?:>=([\d.]+))?$/.exec(requirement) ?? [];
  const version = installed.get(normalize(name));
  return version !== undefined && isAtLeast(version, floor);
}

/** Compares dotted version numbers. */
export function isAtLeast(version: string, floor: string): boolean {
  return version.localeCompare(floor, "en", { numeric: true }) >= 0;
}

function normalize(name: string): string {
  return name.toLowerCase().replaceAll(/[-_.]+/g, "-");
}
