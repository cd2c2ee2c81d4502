// The checkout's npm scripts. scripts/run.js starts this file, in the repository's root.
import { readdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { TensorspanError } from "../src/errors.js";
import { type Command, type Context, report } from "../src/setup/command.js";
import { buildNative } from "../src/setup/native.js";
import { fuzz } from "./fuzz/main.js";
import { prepareTarball } from "./pack.js";
import { buildEveryPart } from "./sanitize/build.js";
import { runSanitized } from "./sanitize/suites.js";
import { ensureVenv } from "./venv.js";

type Step = Command | { together: Command[] };

const context: Context = { env: process.env, verbose: true };
const buildDir = resolve(process.env.TENSORSPAN_BUILD_DIR || "build");
const python = resolve(".venv/bin/python");
const tsx: Command = [process.execPath, "--import", "tsx"];
const besideRay: Command = [python, "scripts/ray/rig.py"];
const interfaceReport: Command = [...tsx, "scripts/interface/report.ts"];
const FORMAT_TESTS = "python/tests/formats";
const TYPED_MODULES = ["examples/digits/jobs.py", "examples/embeddings/encoder.py"];

const tasks: Record<string, (args: string[]) => Promise<unknown>> = {
  compile,
  native: (targets) => native({ tests: true, targets }),
  "build-sanitize": () => buildEveryPart(context),
  setup: () => setup({ tests: true }),

  async start(args) {
    await setup({ tests: false });
    await runAll([...tsx, "examples/digits/main.ts", ...args]);
  },

  async bench(args) {
    await setup({ tests: false });
    const bench: Command = [...tsx, "--expose-gc", "scripts/bench/main.ts", ...args];
    await runAll(args.some((arg) => /^ray(:|$)/.test(arg)) ? [...besideRay, ...bench] : bench);
  },

  /** With arguments, runs only vitest, and passes them on. */
  async test(args) {
    const ctest = join(dirname(await setup({ tests: true })), "ctest");
    const others: Step[] = [
      // One pytest would use one core.
      {
        together: [
          [python, "-m", "pytest", FORMAT_TESTS],
          [python, "-m", "pytest", "--ignore", FORMAT_TESTS],
        ],
      },
      [ctest, "--test-dir", buildDir, "--output-on-failure", "--no-tests=error", "--parallel", "2"],
    ];
    await runAll(["vitest", "run", ...args], ...(args.length > 0 ? [] : others));
  },

  "test-slow": (args) => testFolder("slow", args),
  // The samples for GPUs need the test driver.
  "test-docs": (args) => testFolder("docs", args, { tests: true }),
  "test-examples": (args) => testFolder("examples", args),
  "test-install": (args) => testFolder("install", args),

  /** The first argument chooses one suite, and the rest go to its runner. */
  async "test-sanitize"(args) {
    await compile();
    exitIfAny((await runSanitized(args, context)).map((suite) => `the sanitized ${suite} suite`));
  },

  /** All of it runs beside one cluster, in a namespace with no network. */
  async "test-ray"(args) {
    await setup({ tests: false });
    const vitest = ["node_modules/.bin/vitest", "run", "--config", "test/ray/vitest.config.ts"];
    await runAll([...besideRay, ...vitest, ...args]);
  },

  /** The GPU suite on the real driver. With arguments, runs only vitest, and passes them on. */
  async "test-gpu"(args) {
    await setup({ tests: false });
    const probe = await execa(python, ["python/tests/gpu/probe.py"], { stdio: "inherit", reject: false });
    if (probe.failed) process.exit(1);
    process.env.TENSORSPAN_TEST_GPU = "1";
    if (args.length > 0) await runAll(["vitest", "run", ...args]);
    else await runAll(["vitest", "run", "test/gpu/"], [python, "-m", "pytest", "python/tests/gpu"]);
  },

  async fuzz(args) {
    await setup({ tests: false });
    if (!(await fuzz(args, python, context))) process.exit(1);
  },

  /** The examples are checked against dist/, as a user's program would be. */
  async lint() {
    await ensureVenv(context);
    await runAll(
      ["tsc", "--project", "tsconfig.build.json"],
      [process.execPath, "bin/tensorspan.js", "types", "--check", ...TYPED_MODULES],
      interfaceReport,
      ["tsc", "--project", "tsconfig.json"],
      ["oxlint", "--type-aware", "--deny-warnings"],
      ["oxfmt", "--check"],
      [...tsx, "scripts/imports.ts"],
      [".venv/bin/ruff", "check"],
      [".venv/bin/ruff", "format", "--check"],
      [".venv/bin/mypy"],
      ...(await computeBenchmarks()).map((folder): Command => [".venv/bin/mypy", folder]),
      [".venv/bin/clang-format", "--dry-run", "--Werror", ...(await nativeSources())],
    );
  },

  async format() {
    await ensureVenv(context);
    await runAll(
      ["oxfmt"],
      [".venv/bin/ruff", "check", "--select", "I", "--fix"],
      [".venv/bin/ruff", "format"],
      [".venv/bin/clang-format", "-i", ...(await nativeSources())],
    );
  },

  /** Rewrites the reports that lint compares. */
  async interface() {
    await ensureVenv(context);
    await compile();
    await runAll([...interfaceReport, "--write"]);
  },

  prepack: () => prepareTarball(buildDir, context),
};

/** Runs a folder of test/ that `npm test` leaves out. */
async function testFolder(folder: string, args: string[], build = { tests: false }): Promise<void> {
  await setup(build);
  await runAll(["vitest", "run", "--config", `test/${folder}/vitest.config.ts`, ...args]);
}

/** Returns the path of CMake. */
async function setup(options: { tests: boolean }): Promise<string> {
  const cmake = await native(options);
  await compile();
  return cmake;
}

async function native({ tests, targets }: { tests: boolean; targets?: string[] }): Promise<string> {
  const environment = await ensureVenv(context);
  // PyTorch's wheel carries the official header.
  const dlpackIncludeDir = join(environment.sharedPackages, "torch/include/ATen");
  const { cmake } = await buildNative(
    {
      python: environment.python,
      buildDir,
      targets,
      warningsAsErrors: true,
      tests: tests ? { dlpackIncludeDir } : undefined,
    },
    context,
  );
  return cmake;
}

function compile(): Promise<void> {
  return runAll(["tsc", "--project", "tsconfig.build.json"]);
}

async function nativeSources(): Promise<string[]> {
  const list = async (root: string) => (await readdir(root, { recursive: true })).map((file) => join(root, file));
  return [...(await list("native")), ...(await list("test/gpu/driver"))].filter((file) => /\.(c|cpp|h)$/.test(file));
}

/** Several have a player.py, and one run of mypy refuses two modules of the same name. */
async function computeBenchmarks(): Promise<string[]> {
  const root = "scripts/bench/compute";
  const files = await readdir(root, { recursive: true });
  return [...new Set(files.filter((file) => file.endsWith(".py")).map((file) => join(root, dirname(file))))];
}

/** Runs every command, even after one has failed, and then exits unless all passed. */
async function runAll(...steps: Step[]): Promise<void> {
  // An environment that is active in the developer's shell would come before .venv.
  const options = { preferLocal: true, reject: false, env: { TENSORSPAN_PYTHON: python } };
  const failed: string[] = [];
  for (const step of steps) {
    // Of those that run together, the first prints as it goes and the others afterwards.
    const running = ("together" in step ? step.together : [step]).map(([file, ...args], index) => ({
      name: [file, ...args.slice(0, 3)].join(" "),
      child: execa(file, args, { ...options, all: true, stdio: index === 0 ? "inherit" : "pipe" }),
    }));
    for (const { name, child } of running) {
      const result = await child;
      if (result.all) console.log(result.all);
      if (result.failed) failed.push(name);
    }
  }
  exitIfAny(failed);
}

function exitIfAny(failed: string[]): void {
  for (const command of failed) report(`failed: ${command}`);
  if (failed.length > 0) process.exit(1);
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
