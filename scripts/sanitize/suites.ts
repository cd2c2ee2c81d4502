// `npm run test:sanitize`. docs/reliability.md says what it covers.
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { TensorspanError } from "../../src/errors.js";
import { type Command, report } from "../../src/setup/command.js";
import { failuresOf } from "../commands.js";
import { copyCheckoutInto } from "../test/copy.js";
import { ctest, vitest } from "../test/runners.js";
import { buildInstrumented, type InstrumentedBuild } from "./build.js";

interface Suite {
  build: InstrumentedBuild;
  cwd: string;
  /** The commands run side by side. */
  commands: Command[];
  env?: NodeJS.ProcessEnv;
}

/** With `--short`, these suites run only what feeds the core damaged input or hands memory between processes. */
const SHORT_PASS: Record<string, string[]> = {
  node: ["test/sanitize/", "test/protocol/", "test/conformance/kinds/ring", "test/checkpoint/files"],
  python: ["python/tests", "-k", "_damage.py or test_worker.py", "-m", "not slow and not network"],
};
const PYTHON_BRIDGE = ["worker", "codec", "dlpack", "memory", "checkpoint", "checkpoint_tasks", "quantization"];
/** These run with the bridge's tests, so that both halves of the Python suite take about as long. */
const LONG_FORMAT_TESTS = ["real_model", "rules", "saving"].map((name) => `python/tests/formats/test_${name}.py`);
/** Left out, since the sanitizers read their options from /proc. */
const HIDES_PROC =
  "python/tests/formats/test_saving.py::test_a_limit_on_file_size_is_an_error_also_where_files_need_temporary_names";

/** Each takes arguments for its test runner. */
const suites: Record<string, (args: string[]) => Promise<Suite>> = {
  async thread(args) {
    const build = await buildInstrumented("thread");
    return { build, cwd: build.buildDir, commands: [["./tensorspan_tests", "--gtest_brief=1", ...args]] };
  },

  async native(args) {
    const build = await buildInstrumented("native");
    return { build, cwd: build.buildDir, commands: [ctest(build.ctest, args, build.buildDir)] };
  },

  async node(args) {
    const suite = await instrumentedPackage("node");
    return { ...suite, commands: [vitest(args, "sanitize")] };
  },

  async python(args) {
    const suite = await instrumentedPackage("python");
    const halves = [
      ["python/tests/formats", ...LONG_FORMAT_TESTS.map((file) => `--ignore=${file}`)],
      [...PYTHON_BRIDGE.map((name) => `python/tests/test_${name}.py`), ...LONG_FORMAT_TESTS],
    ];
    const pytest: Command = [".venv/bin/python", "-m", "pytest", "-q", "--timeout=600", `--deselect=${HIDES_PROC}`];
    return { ...suite, commands: (args.length > 0 ? [args] : halves).map((files) => [...pytest, ...files]) };
  },
};

/** Runs every suite, or the one that `args` starts with, which gets the other arguments. Returns those that failed. */
export async function runSanitized([first, ...args]: string[]): Promise<string[]> {
  const isShort = first === "--short";
  const only = isShort ? undefined : first;
  if (only !== undefined && !Object.hasOwn(suites, only)) {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `The suites are ${Object.keys(suites).join(", ")}.`);
  }
  const failed: string[] = [];
  for (const [name, prepare] of Object.entries(suites)) {
    if (only !== undefined && name !== only) continue;
    const suite = await prepare(isShort ? (SHORT_PASS[name] ?? []) : args);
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
  const failed = await failuresOf([{ together: commands }], { cwd, env: options });
  const found = await readdir(reports);
  for (const file of found) report(`${join(reports, file)}\n${await readFile(join(reports, file), "utf8")}`);
  return found.length === 0 && failed.length === 0;
}

async function instrumentedPackage(name: string): Promise<Omit<Suite, "commands">> {
  const build = await buildInstrumented("package");
  const { cwd, env: ofCopy } = await copyCheckoutInto(build.buildDir, `${name}-checkout`);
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
    ...ofCopy,
  };
  return { build, cwd, env };
}
