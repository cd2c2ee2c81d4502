import { join, resolve } from "node:path";
import type { Context } from "../../src/setup/command.js";
import { buildNative } from "../../src/setup/native.js";
import { ensureVenv } from "../venv.js";
import { type Clang, findClang } from "./clang.js";

export interface InstrumentedBuild {
  buildDir: string;
  clang: Clang;
  cmake: string;
}

const parts = {
  thread: { sanitizer: "thread", targets: ["tensorspan_tests"] },
  native: { sanitizer: "address", targets: ["tensorspan_tests", "c_client"] },
  package: { sanitizer: "address", targets: ["product", "peer_addon"] },
  fuzzers: { sanitizer: "address", targets: ["tensorspan_fuzz", "tensorspan_fuzz_node"] },
};

type Part = keyof typeof parts;

export async function buildEveryPart(context: Context): Promise<void> {
  for (const part of Object.keys(parts) as Part[]) await buildInstrumented(part, context);
}

/** Each sanitizer has a folder of its own, so the sanitized suites and the fuzzers share one build of the core. */
export async function buildInstrumented(part: Part, context: Context): Promise<InstrumentedBuild> {
  const { sanitizer, targets } = parts[part];
  const [{ python, sharedPackages }, clang] = await Promise.all([ensureVenv(context), findClang(context)]);
  const buildDir = resolve(`build-${sanitizer}`);
  const tests = { dlpackIncludeDir: join(sharedPackages, "torch/include/ATen") };
  const { cmake } = await buildNative(
    { python, buildDir, targets, tests, warningsAsErrors: false, settings: { TENSORSPAN_SANITIZE: sanitizer } },
    { ...context, env: { ...context.env, CC: clang.cc, CXX: clang.cxx } },
  );
  return { buildDir, clang, cmake };
}
