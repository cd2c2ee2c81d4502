// Builds the checkout: its .venv, the native code and dist/.
import { readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildNative, type NativeBuild } from "../src/setup/native.js";
import { context, runAll } from "./commands.js";
import { ensureVenv } from "./venv.js";

export const buildDir = resolve(process.env.TENSORSPAN_BUILD_DIR || "build");

/** Brings the native code and dist/ up to date. The default is every target, the tests' own programs included. */
export async function build(targets?: string[]): Promise<{ ctest: string }> {
  const [tools] = await Promise.all([buildWithTests({ targets }), compile()]);
  return tools;
}

/** Builds native targets in a folder that is configured for the tests. */
export async function buildWithTests(options: Partial<NativeBuild>, env = context.env): Promise<{ ctest: string }> {
  const { python, sharedPackages } = await ensureVenv(context);
  // PyTorch's wheel carries the official header.
  const tests = { dlpackIncludeDir: join(sharedPackages, "torch/include/ATen") };
  const { cmake } = await buildNative(
    { python, buildDir, warningsAsErrors: true, tests, ...options },
    { ...context, env },
  );
  return { ctest: join(cmake, "../ctest") };
}

const modifiedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Makes dist/: the declarations, a module for each source file, and the library's bundle of those. */
export async function compile(): Promise<void> {
  await runAll({
    together: [
      ["tsc", "--project", "tsconfig.build.json"],
      ["tsc", "--project", "tsconfig.modules.json"],
    ],
  });
  const modules = readdirSync("dist/modules", { recursive: true, encoding: "utf8" });
  const inputs = ["rollup.config.js", ...modules.map((name) => join("dist/modules", name))];
  const bundledAt = modifiedAt("dist/index.js");
  if (inputs.some((path) => modifiedAt(path) >= bundledAt)) await runAll(["rollup", "--config", "--silent"]);
}
