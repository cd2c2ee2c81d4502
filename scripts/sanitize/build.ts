import { join, resolve } from "node:path";
import { buildWithTests } from "../build.js";
import { context } from "../commands.js";
import { type Clang, findClang } from "./clang.js";

export interface InstrumentedBuild {
  buildDir: string;
  clang: Clang;
  ctest: string;
}

const parts = {
  thread: { sanitizer: "thread", targets: ["tensorspan_tests"] },
  native: { sanitizer: "address", targets: ["tensorspan_tests", "c_client"] },
  package: { sanitizer: "address", targets: ["product", "peer_addon"] },
  fuzzers: { sanitizer: "address", targets: ["tensorspan_fuzz", "tensorspan_fuzz_node"] },
};

type Part = keyof typeof parts;

export async function buildEveryPart(): Promise<void> {
  for (const part of Object.keys(parts) as Part[]) await buildInstrumented(part);
}

/** Each sanitizer has a folder of its own, so the sanitized suites and the fuzzers share one build of the core. */
export async function buildInstrumented(part: Part): Promise<InstrumentedBuild> {
  const { sanitizer, targets } = parts[part];
  const clang = await findClang(context);
  const buildDir = resolve(`build-${sanitizer}`);
  // These binaries load only beside a sanitizer's runtime, so they stay out of the checkout's package.
  const settings = { TENSORSPAN_SANITIZE: sanitizer, TENSORSPAN_PACKAGE_DIR: join(buildDir, "package") };
  const env = { ...context.env, CC: clang.cc, CXX: clang.cxx };
  return { buildDir, clang, ...(await buildWithTests({ buildDir, targets, settings, warningsAsErrors: false }, env)) };
}
