// The peers are no dependencies of the project. They are locked in ../packages and installed there on first use.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type Context, report, run } from "../../../src/setup/command.js";
import { resolveInterpreter } from "../../../src/setup/interpreter.js";
import { inspectPython } from "../../../src/setup/python.js";

const folder = fileURLToPath(new URL("../packages", import.meta.url));
const context: Context = { env: process.env, verbose: false };
const builds = new Map<string, Promise<NodeJS.ProcessEnv>>();

/** The checkout's interpreter or, for `packages`, that of a cached environment which has them. */
export async function findPython(packages?: readonly string[]): Promise<string> {
  return (await resolveInterpreter({ packages })).path;
}

export async function installPackages(): Promise<void> {
  await once("installed", await readFile(join(folder, "package-lock.json"), "utf8"), async () => {
    report("installing the benchmark's peers");
    // pymport's install script fetches a binary with a Python of its own; every peer must run on the same one.
    await run("install the peers", ["npm", "ci", "--ignore-scripts"], context, { cwd: folder });
  });
}

/** Builds a peer that embeds Python against the checkout's interpreter. Returns the variables that it runs with. */
export function buildEmbedded(name: string): Promise<NodeJS.ProcessEnv> {
  // A build that fails is not tried again for every case.
  const building = builds.get(name) ?? build(name);
  builds.set(name, building);
  return building;
}

async function build(name: string): Promise<NodeJS.ProcessEnv> {
  await installPackages();
  const python = await inspectPython(await findPython(), context);
  const ask = (code: string): Promise<string> => run("ask Python", [python.path, "-I", "-c", code], context);
  // node-calls-python runs python3-config, which an environment lacks.
  const PATH = `${dirname(python.base)}:${process.env.PATH}`;

  await once(`built-${name}`, `${process.version} ${python.base}`, async () => {
    report(`building ${name}`);
    const libraries = await ask("import sysconfig; print(sysconfig.get_config_var('LIBDIR'))");
    const env = {
      ...process.env,
      PATH,
      // pymport asks for C++14, in which node-addon-api no longer compiles.
      CXXFLAGS: `-std=c++17 -I${python.includeDir}`,
      LIBS: `-L${libraries} -Wl,-rpath,${libraries} -lpython${python.version}`,
    };
    const prefix = resolve(process.execPath, "../..");
    const headers = existsSync(join(prefix, "include/node/node_api.h")) ? [`--nodedir=${prefix}`] : [];
    await run(`build ${name}`, ["npm", "run", `build:${name}`, "--", ...headers], { ...context, env }, { cwd: folder });
  });
  return { PATH, PYTHONPATH: await ask("import sys; print(':'.join(sys.path))") };
}

/** Such as `pymport 1.5.1`. */
export async function packageVersions(names: readonly string[]): Promise<string[]> {
  const { dependencies } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
  return names.map((name) => `${name} ${dependencies[name]}`);
}

export async function pythonVersions(names: readonly string[], packages?: readonly string[]): Promise<string[]> {
  const code = "import sys, importlib.metadata as m\nfor name in sys.argv[1:]: print(name, m.version(name))";
  return (await run("read versions", [await findPython(packages), "-c", code, ...names], context)).split("\n");
}

/** Stamps live in node_modules, so that a new install also forgets the builds. */
async function once(step: string, key: string, action: () => Promise<void>): Promise<void> {
  const stamp = join(folder, "node_modules", `.${step}`);
  const digest = createHash("sha256").update(key).digest("hex");
  if ((await readFile(stamp, "utf8").catch(() => "")) === digest) return;
  await action();
  await writeFile(stamp, digest);
}
