import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { which } from "../environment/discover.js";
import { cached } from "./cache.js";
import { attempt, type Command, type Context, report, run } from "./command.js";
import type { Python } from "./python.js";
import { fetchSystemPackage, pipPackage } from "./system.js";

export interface Installation {
  /** The interpreter to install for. */
  target: string;
  requirements: readonly string[];
  /** Folders to install in place, so that edits to them take effect. */
  editable?: readonly string[];
  /** A file in `cwd` of versions that must not change. */
  constraints?: string;
  /** A folder of ours to run in, so that a package's name is never taken for a folder of the user's. */
  cwd: string;
}

const FIND_BUNDLED_PIP = `
import ensurepip, glob, os, sysconfig
folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), os.path.join(os.path.dirname(ensurepip.__file__), "_bundled")]
print([wheel for folder in folders if folder for wheel in glob.glob(os.path.join(folder, "pip-*.whl"))][0])`;

/** Installs with uv, which is many times faster, and with pip where uv is unavailable or would ignore pip's index. */
export async function install(python: Python, installation: Installation, context: Context): Promise<void> {
  const { target, requirements, editable = [], constraints, cwd } = installation;
  const folders = editable.flatMap((folder) => ["--editable", folder]);
  const args = [...(constraints ? ["--constraint", constraints] : []), ...folders, "--", ...requirements];
  // Packages on PYTHONPATH would count as installed, and be missing later.
  const clean = { ...context, env: { ...context.env, PYTHONPATH: undefined, PIP_DISABLE_PIP_VERSION_CHECK: "1" } };
  const pip = await findPip(python, clean);
  const uv = (await hasOwnIndex(pip, clean)) ? undefined : await findUv(pip, clean);
  if (uv) {
    // Unlike pip, uv makes no bytecode unasked, and a worker that may not write any would compile PyTorch at each start.
    const command: Command = [uv, "pip", "install", "--compile-bytecode", "--python", target, ...args];
    if ((await attempt(command, clean, { cwd, live: true })) !== undefined) return;
    // pip may have certificates or a proxy that uv knows nothing of.
    if (context.verbose) report("uv failed; trying pip");
  }
  const command: Command = [...pip, "--python", target, "install", ...args];
  await run(`install ${[...requirements, ...editable].join(", ")}`, command, clean, { cwd, live: true });
}

export async function findPip({ base }: Python, context: Context): Promise<Command> {
  const installed: Command = [base, "-P", "-m", "pip"];
  if ((await attempt([base, "-P", "-c", "import pip"], context)) !== undefined) return installed;
  // pip runs straight from its wheel.
  const bundled = await attempt([base, "-I", "-c", FIND_BUNDLED_PIP], context);
  if (bundled) return [base, join(bundled, "pip")];
  const wheels = join(await fetchSystemPackage(pipPackage, context), "share", "python-wheels");
  const [wheel = ""] = (await readdir(wheels)).filter((name) => name.startsWith("pip-"));
  return [base, join(wheels, wheel, "pip")];
}

/** uv reads none of pip's settings, so it would go past a private index to the public one. */
async function hasOwnIndex(pip: Command, context: Context): Promise<boolean> {
  return /^\S*\.(index-url|extra-index-url|no-index)=/m.test(
    (await attempt([...pip, "config", "list"], context)) ?? "",
  );
}

async function findUv(pip: Command, context: Context): Promise<string | undefined> {
  const installed = which("uv", context.env);
  if (installed) return installed;
  try {
    const folder = await cached("tools", ["uv", process.platform, process.arch], context, async (cwd) => {
      await run("install uv", [...pip, "install", "--only-binary", ":all:", "--target", cwd, "uv"], context, { cwd });
    });
    return join(folder, "bin", "uv");
  } catch {
    return undefined;
  }
}
