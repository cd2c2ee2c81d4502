import { existsSync } from "node:fs";
import { readFile, realpath, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { which } from "../environment/discover.js";
import { packageRoot, pythonPackageDir } from "../environment/paths.js";
import { type Command, type Context, run } from "./command.js";
import type { Python } from "./python.js";
import { findToolchain, type Toolchain } from "./toolchain.js";

export interface NativeBuild {
  python: Python;
  buildDir: string;
  /** Builds the native tests too, with the official dlpack.h from this folder. */
  tests?: { dlpackIncludeDir: string } | undefined;
  warningsAsErrors: boolean;
  /** CMake targets; by default, the product and any tests. */
  targets?: readonly string[] | undefined;
  /** More CMake variables. */
  settings?: Record<string, string>;
}

const platform = `${process.platform}-${process.arch}`;

/** Brings the addon, the Python extension and the C library up to date, in place in the package. */
export async function buildNative(build: NativeBuild, context: Context): Promise<Toolchain> {
  const { python, buildDir, tests } = build;
  const toolchain = await findToolchain(python, tests !== undefined, context);
  const nodeIncludeDirs = [join(packageFolder("node-api-headers"), "include"), packageFolder("node-addon-api")];
  const settings = {
    CMAKE_MAKE_PROGRAM: toolchain.ninja,
    TENSORSPAN_PLATFORM: platform,
    TENSORSPAN_NODE_INCLUDE_DIRS: nodeIncludeDirs.join(";"),
    TENSORSPAN_PYTHON_INCLUDE_DIRS: toolchain.pythonIncludeDirs.join(";"),
    TENSORSPAN_WARNINGS_AS_ERRORS: build.warningsAsErrors ? "ON" : "OFF",
    // A build without tests leaves their settings alone, so that going back and forth configures nothing.
    ...(toolchain.prefixes.length > 0 && { CMAKE_PREFIX_PATH: toolchain.prefixes.join(";") }),
    ...(tests && { TENSORSPAN_BUILD_TESTS: "ON", TENSORSPAN_DLPACK_INCLUDE_DIR: tests.dlpackIncludeDir }),
    ...build.settings,
  };
  await configure(toolchain, buildDir, settings, context);

  const targets = build.targets?.length ? build.targets : [tests ? "all" : "product"];
  const jobs = context.env.CMAKE_BUILD_PARALLEL_LEVEL || String(availableParallelism());
  const ninja: Command = [toolchain.ninja, "-j", jobs, "-k", "0", ...targets];
  // Two builds in one folder corrupt Ninja's records.
  const flock = which("flock", context.env);
  await run("build the native code", flock ? [flock, ".", ...ninja] : ninja, context, { cwd: buildDir, live: true });
  return toolchain;
}

/** Loads the addon and the extension, each in a process of its own, and throws `ERR_SETUP` if one does not load. */
export async function checkNative(python: Python, context: Context): Promise<void> {
  const addon = join(packageRoot, "prebuilds", platform, "tensorspan.node");
  await run("load the Node addon", [process.execPath, "-e", "require(process.argv[1])", addon], context);
  const code = "import sys; sys.path.insert(0, sys.argv[1]); import tensorspan._native";
  await run("load the Python extension", [python.path, "-P", "-c", code, pythonPackageDir], context);
}

async function configure(
  { cmake }: Toolchain,
  buildDir: string,
  settings: Record<string, string>,
  context: Context,
): Promise<void> {
  const cacheFile = join(buildDir, "CMakeCache.txt");
  const text = await readFile(cacheFile, "utf8").catch(() => "");
  const current = new Map([...text.matchAll(/^(\w+):\w+=(.*)$/gm)].map(([, name, value]) => [name, value]));
  const source = await realpath(packageRoot);
  const moved = current.get("CMAKE_HOME_DIRECTORY") !== source;
  const unchanged = Object.entries(settings).every(([name, value]) => current.get(name) === value);
  if (!moved && unchanged && existsSync(join(buildDir, "build.ninja"))) return;

  // CMake refuses the cache of a checkout that has moved, and a failed run must not look finished.
  if (moved) await rm(cacheFile, { force: true });
  await rm(join(buildDir, "build.ninja"), { force: true });
  const defines = Object.entries(settings).map(([name, value]) => `-D${name}=${value}`);
  await run("configure the native build", [cmake, "-S", source, "-B", buildDir, "-G", "Ninja", ...defines], context);
}

function packageFolder(name: string): string {
  return dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));
}
