import { readFile, rm } from "node:fs/promises";
import { findInterpreter } from "../src/environment/discover.js";
import { packageRoot } from "../src/environment/paths.js";
import { type Context, report } from "../src/setup/command.js";
import { buildNative, checkNative } from "../src/setup/native.js";
import { inspectUsablePython } from "../src/setup/python.js";

/** Builds the tarball's binaries, which needs none of the Python packages that the tests do. */
export async function prepareTarball(buildDir: string, context: Context): Promise<void> {
  const python = await inspectUsablePython(findInterpreter({ cwd: packageRoot, env: context.env }), context);
  await buildNative({ python, buildDir, warningsAsErrors: true }, context);
  await checkNative(python, context);
  const notices = await readFile(`prebuilds/${process.platform}-${process.arch}/THIRD-PARTY-NOTICES.txt`, "utf8");
  for (const warning of notices.match(/^No licence text was found.*$/gm) ?? []) report(warning);
  // tsc leaves the output of deleted sources behind. npm runs `prepare` next, which compiles again.
  await rm("dist", { recursive: true, force: true });
}
