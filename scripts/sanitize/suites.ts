// `npm run test:sanitize`. docs/reliability.md says what it covers.
import { cp, mkdir, readdir, readFile, rm, symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { TensorspanError } from "../../src/errors.js";
import { type Command, type Context, report } from "../../src/setup/command.js";
import { ensureVenv } from "../venv.js";
import { buildInstrumented, type InstrumentedBuild } from "./build.js";

interface Suite {
  build: InstrumentedBuild;
  cwd: string;
  /** They run side by side. */
  commands: Command[];
  env?: NodeJS.ProcessEnv;
}

const COPIED = ["bin", "dist", "protocol", "python", "src", "test"];
const SETTINGS = ["package.json", "pyproject.toml", "tsconfig.json", "tsconfig.build.json", "vitest.config.ts"];
const PYTHON_BRIDGE = ["worker", "codec", "dlpack", "memory", "checkpoint", "checkpoint_tasks", "quantization"];
/** These run with the bridge's tests, so that both halves of the Python suite take about as long. */
const LONG_FORMAT_TESTS = ["real_model", "rules", "saving"].map((name) => `python/tests/formats/test_${name}.py`);
/** Left out, since the sanitizers read their options from /proc. */
const HIDES_PROC =
  "python/tests/formats/test_saving.py::test_a_limit_on_file_size_is_an_error_also_where_files_need_temporary_names";

/** Each takes arguments for its test runner. */
const suites: Record<string, (args: string[], context: Context) => Promise<Suite>> = {
  async thread(args, context) {
    const build = await buildInstrumented("thread", context);
    return { build, cwd: build.buildDir, commands: [["./tensorspan_tests", "--gtest_brief=1", ...args]] };
  },

  async native(args, context) {
    const build = await buildInstrumented("native", context);
    const ctest = join(build.cmake, "../ctest");
    const command: Command = [ctest, "--output-on-failure", "--no-tests=error", "--parallel", "2"];
    return { build, cwd: build.buildDir, commands: [[...command, ...args]] };
  },

  async node(args, context) {
    const suite = await instrumentedPackage("node", context);
    const vitest = resolve("node_modules/.bin/vitest");
    return { ...suite, commands: [[vitest, "run", "--config", "test/sanitize/vitest.config.ts", ...args]] };
  },

  async python(args, context) {
    const suite = await instrumentedPackage("python", context);
    const halves = [
      ["python/tests/formats", ...LONG_FORMAT_TESTS.map((file) => `--ignore=${file}`)],
      [...PYTHON_BRIDGE.map((name) => `python/tests/test_${name}.py`), ...LONG_FORMAT_TESTS],
    ];
    const pytest: Command = [".venv/bin/python", "-m", "pytest", "-q", "--timeout=600", `--deselect=${HIDES_PROC}`];
    return { ...suite, commands: (args.length > 0 ? [args] : halves).map((files) => [...pytest, ...files]) };
  },
};

/** Runs every suite, or the one that `args` starts with. Returns those that failed. */
export async function runSanitized([only, ...args]: string[], context: Context): Promise<string[]> {
  if (only !== undefined && !Object.hasOwn(suites, only)) {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `The suites are ${Object.keys(suites).join(", ")}.`);
  }
  const failed: string[] = [];
  for (const [name, prepare] of Object.entries(suites)) {
    if (only !== undefined && name !== only) continue;
    const suite = await prepare(args, context);
    const start = performance.now();
    if (!(await passes(name, suite))) failed.push(name);
    report(`the sanitized ${name} suite took ${Math.round((performance.now() - start) / 1000)} s`);
  }
  return failed;
}

/** Every process writes its reports to one folder, so a worker's count even where no test notices its end. */
async function passes(name: string, { build, cwd, commands, env }: Suite): Promise<boolean> {
  const reports = join(build.buildDir, `${name}-reports`);
  await rm(reports, { recursive: true, force: true });
  await mkdir(reports);
  const common = `log_path="${reports}/report":external_symbolizer_path="${build.clang.symbolizer}"`;
  const options = {
    ...env,
    ASAN_OPTIONS: [common, "allocator_may_return_null=1", env?.ASAN_OPTIONS].filter(Boolean).join(":"),
    UBSAN_OPTIONS: `${common}:print_stacktrace=1`,
    TSAN_OPTIONS: `${common}:second_deadlock_stack=1`,
  };
  const results = await Promise.all(
    commands.map(([file, ...args], index) =>
      execa(file, args, { cwd, env: options, reject: false, all: true, stdio: index === 0 ? "inherit" : "pipe" }),
    ),
  );
  for (const { all } of results) if (all) console.log(all);
  const found = await readdir(reports);
  for (const file of found) report(`${join(reports, file)}\n${await readFile(join(reports, file), "utf8")}`);
  return found.length === 0 && results.every(({ failed }) => !failed);
}

/** Copies the checkout around the instrumented binaries, which the package then loads as it would any others. */
async function instrumentedPackage(name: string, context: Context): Promise<Omit<Suite, "commands">> {
  const build = await buildInstrumented("package", context);
  const cwd = join(build.buildDir, `${name}-checkout`);
  await rm(cwd, { recursive: true, force: true });
  for (const path of [...COPIED, ...SETTINGS]) await cp(path, join(cwd, path), { recursive: true });
  await cp(join(build.buildDir, "package"), cwd, { recursive: true });
  await symlink(resolve("node_modules"), join(cwd, "node_modules"));
  await symlink(build.buildDir, join(cwd, "build"));
  const { python } = await ensureVenv(context, cwd);
  const options = [
    // Node and Python free little at exit. The native suite looks for leaks.
    "detect_leaks=0",
    // Tests crash workers on purpose and expect the signal, and Node's WebAssembly handles its own.
    "handle_segv=0:handle_sigbus=0",
    // Importing PyTorch makes millions of allocations, each of which records its stack.
    "malloc_context_size=8:quarantine_size_mb=32",
  ];
  const env = {
    LD_PRELOAD: build.clang.asanRuntime,
    ASAN_OPTIONS: options.join(":"),
    // Compiling NumPy and PyTorch again in each process would be most of the run.
    PYTHONDONTWRITEBYTECODE: undefined,
    TENSORSPAN_PYTHON: python.path,
  };
  return { build, cwd, env };
}
