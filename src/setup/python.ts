import { FROM_PATH, type Interpreter, which } from "../environment/discover.js";
import { TensorspanError } from "../errors.js";
import { type Context, run } from "./command.js";

/** What an interpreter says about itself. */
export interface Python {
  path: string;
  /** The real file of the installation that an environment was made from, behind any link or shim. */
  base: string;
  /** Such as `3.11`. */
  version: string;
  includeDir: string;
  sitePackages: string;
}

export const OLDEST_MINOR = 11;
const VERSIONED_NAMES = ["python3.15", "python3.14", "python3.13", "python3.12", "python3.11"];

const DESCRIBE = `
import os, sys, sysconfig
print("\\n".join([
    os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "%d.%d" % sys.version_info[:2],
    sysconfig.get_path("include"),
    sysconfig.get_path("purelib"),
]))`;

export async function inspectPython(path: string, context: Context): Promise<Python> {
  const output = await run(`use ${path} as Python`, [path, "-I", "-c", DESCRIBE], context);
  const [base, version, includeDir, sitePackages] = output.split("\n").slice(-4);
  if (!base || !version || !includeDir || !sitePackages) {
    throw new TensorspanError("ERR_PYTHON_NOT_FOUND", `${path} runs, but it is not a Python interpreter.`);
  }
  return { path, base, version, includeDir, sitePackages };
}

/** Inspects `found` and refuses an old one. An old `python3` gives way to a newer `python3.x` on `PATH`. */
export async function inspectUsablePython(found: Interpreter, context: Context): Promise<Python> {
  const python = await inspectPython(found.path, context);
  if (isRecent(python)) return python;
  for (const name of found.source === FROM_PATH ? VERSIONED_NAMES : []) {
    const path = which(name, context.env);
    // A version manager has shims for versions that are not selected, and those fail.
    const newer = path && (await inspectPython(path, context).catch(() => undefined));
    if (newer && isRecent(newer)) return newer;
  }
  throw new TensorspanError(
    "ERR_PYTHON_NOT_FOUND",
    `tensorspan needs Python 3.${OLDEST_MINOR} or later, but ${found.path} (${found.source}) is ${python.version}. ` +
      "Set TENSORSPAN_PYTHON to a newer one.",
  );
}

export function isRecent({ version }: Pick<Python, "version">): boolean {
  return version.startsWith("3.") && Number(version.slice(2)) >= OLDEST_MINOR;
}
