import { FROM_PATH, type Interpreter, which } from "../environment/discover.js";
import { refuseFreeThreaded } from "../environment/free-threaded.js";
import { TensorspanError } from "../errors.js";
import { type Context, run } from "./command.js";

/** What an interpreter says about itself. */
export interface Python {
  path: string;
  /** The real file of the installation that an environment was made from, behind any link or shim. */
  base: string;
  /** Such as `3.11`. */
  version: string;
  isFreeThreaded: boolean;
  includeDir: string;
  sitePackages: string;
}

export const OLDEST_MINOR = 11;
const VERSIONED_NAMES = ["python3.15", "python3.14", "python3.13", "python3.12", "python3.11"];

const DESCRIBE = `
import os, sys, sysconfig
print("\\n".join([
    os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "%d.%d" % sys.version_info[:2] + ("t" if "t" in getattr(sys, "abiflags", "") else ""),
    sysconfig.get_path("include"),
    sysconfig.get_path("purelib"),
]))`;

export async function inspectPython(path: string, context: Context): Promise<Python> {
  const output = await run(`use ${path} as Python`, [path, "-I", "-c", DESCRIBE], context);
  const [base, build, includeDir, sitePackages] = output.split("\n").slice(-4);
  if (!base || !build || !includeDir || !sitePackages) {
    throw new TensorspanError("ERR_PYTHON_NOT_FOUND", `${path} runs, but it is not a Python interpreter.`);
  }
  return {
    path,
    base,
    version: build.replace(/t$/, ""),
    isFreeThreaded: build.endsWith("t"),
    includeDir,
    sitePackages,
  };
}

/** Inspects `found`, and refuses an old or a free-threaded one. Such a `python3` gives way to a usable `python3.x` on `PATH`. */
export async function inspectUsablePython(found: Interpreter, context: Context): Promise<Python> {
  const python = await inspectPython(found.path, context);
  if (isUsable(python)) return python;
  for (const name of found.source === FROM_PATH ? VERSIONED_NAMES : []) {
    const path = which(name, context.env);
    // A version manager has shims for versions that are not selected, and those fail.
    const other = path && (await inspectPython(path, context).catch(() => undefined));
    if (other && isUsable(other)) return other;
  }
  if (python.isFreeThreaded) throw refuseFreeThreaded(found, python.version);
  throw new TensorspanError(
    "ERR_PYTHON_NOT_FOUND",
    `tensorspan needs Python 3.${OLDEST_MINOR} or later, but ${found.path} (${found.source}) is ${python.version}. ` +
      "Set TENSORSPAN_PYTHON to a newer one.",
  );
}

function isUsable(python: Python): boolean {
  return isRecent(python) && !python.isFreeThreaded;
}

export function isRecent({ version }: Pick<Python, "version">): boolean {
  return version.startsWith("3.") && Number(version.slice(2)) >= OLDEST_MINOR;
}
