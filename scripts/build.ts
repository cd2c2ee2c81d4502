// Builds the checkout: its .venv, the native code and dist/.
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

export function compile(): Promise<void> {
  return runAll(["tsc", "--project", "tsconfig.build.json"]);
}
