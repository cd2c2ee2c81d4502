// The checkout's npm scripts. scripts/run.js starts this file, in the repository's root.
import { execa } from "execa";
import { TensorspanError } from "../src/errors.js";
import { type Command, report } from "../src/setup/command.js";
import { buildNative } from "../src/setup/native.js";
import { build, buildDir, buildWithTests, compile } from "./build.js";
import { besideRay, context, exitIfAny, python, runAll, tsx } from "./commands.js";
import { fuzz } from "./fuzz/main.js";
import { format, interfaceReport, lint } from "./lint.js";
import { prepareTarball } from "./pack.js";
import { buildEveryPart } from "./sanitize/build.js";
import { runSanitized } from "./sanitize/suites.js";
import { runChosenTests } from "./test/chosen.js";
import { runOnPosixBackend } from "./test/posix.js";
import { pytest, vitest } from "./test/runners.js";
import { runEverything, runMarkedTests, runQuickTests } from "./test/tiers.js";
import { ensureExampleVenv, ensureVenv } from "./venv.js";

const tasks: Record<string, (args: string[]) => Promise<unknown>> = {
  compile,
  setup: () => build(),
  native: (targets) => buildWithTests({ targets }),
  "build-sanitize": () => buildEveryPart(),

  async start(args) {
    const interpreter = await ensureExampleVenv(context);
    await Promise.all([buildNative({ python: interpreter, buildDir, warningsAsErrors: true }, context), compile()]);
    await runAll([...tsx, "examples/digits/main.ts", ...args]);
  },

  async bench(args) {
    await build(["product"]);
    const bench: Command = [...tsx, "--expose-gc", "scripts/bench/main.ts", ...args];
    await runAll(args.some((arg) => /^ray(:|$)/.test(arg)) ? [...besideRay, ...bench] : bench);
  },

  test: (args) => (args.length > 0 ? runChosenTests(args) : runQuickTests()),
  "test-full": runEverything,
  "test-slow": (args) => testFolder("slow", args),
  "test-marked": runMarkedTests,
  "test-posix": runOnPosixBackend,
  "test-docs": (args) => testFolder("docs", args),
  "test-examples": (args) => testFolder("examples", args),
  "test-install": (args) => testFolder("install", args),
  "test-ray": (args) => testFolder("ray", args),

  async "test-sanitize"(args) {
    await compile();
    exitIfAny((await runSanitized(args)).map((suite) => `the sanitized ${suite} suite`));
  },

  /** Runs the GPU suite on the real driver. With arguments, runs only vitest, and passes them on. */
  async "test-gpu"(args) {
    await build(["product"]);
    const probe = await execa(python, ["python/tests/gpu/probe.py"], { stdio: "inherit", reject: false });
    if (probe.failed) process.exit(1);
    process.env.TENSORSPAN_TEST_GPU = "1";
    if (args.length > 0) await runAll(vitest(args));
    else await runAll(vitest(["test/gpu/"]), pytest(["python/tests/gpu"]));
  },

  async fuzz(args) {
    await build(["product"]);
    if (!(await fuzz(args, python, context))) process.exit(1);
  },

  lint,
  format,

  /** Rewrites the reports that lint compares. */
  async interface() {
    await ensureVenv(context);
    await compile();
    await runAll([...interfaceReport, "--write"]);
  },

  prepack: () => prepareTarball(buildDir, context),
};

/** Runs a folder of test/ that `npm test` leaves out. */
async function testFolder(folder: string, args: string[]): Promise<void> {
  await build(["test_fixtures"]);
  await runAll(vitest(args, folder));
}

const [name = "", ...args] = process.argv.slice(2);
try {
  const task = tasks[name];
  if (!task) throw new TensorspanError("ERR_INVALID_ARGUMENT", `The tasks are ${Object.keys(tasks).join(", ")}.`);
  await task(args);
} catch (error) {
  if (!(error instanceof TensorspanError)) throw error;
  report(error.message);
  process.exitCode = 1;
}
