import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { which } from "../environment/discover.js";
import { attempt, type Command, type Context } from "./command.js";
import { cachedEnvironment, isAtLeast } from "./environments.js";
import type { Python } from "./python.js";
import { compilerPackage, fetchSystemPackage, libraries, missingPackage, pythonHeadersPackage } from "./system.js";

/** Where the native build finds its tools, headers and libraries. */
export interface Toolchain {
  cmake: string;
  ninja: string;
  pythonIncludeDirs: string[];
  /** The `usr` folders of the libraries that had to be fetched. */
  prefixes: string[];
}

const OLDEST_CMAKE = "3.22";

/** Takes what the system has and fetches the rest into the cache. Only the compiler must be there already. */
export async function findToolchain(python: Python, tests: boolean, context: Context): Promise<Toolchain> {
  const compiler = findCompiler(context);
  const prefixes: string[] = [];
  for (const library of libraries) {
    if (library.testsOnly && !tests) continue;
    if (!(await hasHeader(compiler, library.header, context)))
      prefixes.push(await fetchSystemPackage(library, context));
  }
  const pythonIncludeDirs = await findPythonHeaders(python, context);
  return { ...(await findBuildTools(python, context)), pythonIncludeDirs, prefixes };
}

function findCompiler(context: Context): Command {
  // CXX may hold a launcher or flags too, as in "ccache g++".
  const [chosen, ...flags] = context.env.CXX?.trim().split(/\s+/) ?? [];
  const path = (chosen ? [chosen] : ["c++", "g++", "clang++"]).map((name) => which(name, context.env)).find(Boolean);
  if (!path) throw missingPackage(compilerPackage, context, chosen ? new Error(`CXX names ${chosen}.`) : undefined);
  return [path, ...flags];
}

async function hasHeader(compiler: Command, header: string, context: Context): Promise<boolean> {
  const input = `#if !__has_include(<${header}>)\n#error\n#endif\n`;
  return (await attempt([...compiler, "-E", "-x", "c++", "-"], context, { input })) !== undefined;
}

async function findPythonHeaders({ includeDir, version }: Python, context: Context): Promise<string[]> {
  if (existsSync(join(includeDir, "Python.h"))) return [includeDir];
  const include = join(await fetchSystemPackage(pythonHeadersPackage(version), context), "include");
  // Debian's pyconfig.h includes the real one by its path below `include`.
  return [join(include, `python${version}`), include];
}

export async function findBuildTools(python: Python, context: Context): Promise<{ cmake: string; ninja: string }> {
  const cmake = which("cmake", context.env);
  const ninja = which("ninja", context.env);
  if (cmake && ninja) {
    const version = /[\d.]+/.exec((await attempt([cmake, "--version"], context)) ?? "")?.[0];
    if (version && isAtLeast(version, OLDEST_CMAKE)) return { cmake, ninja };
  }
  const bin = dirname(await cachedEnvironment(python, [`cmake>=${OLDEST_CMAKE}`, "ninja"], context));
  return { cmake: join(bin, "cmake"), ninja: join(bin, "ninja") };
}
