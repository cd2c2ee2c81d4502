import { join, resolve } from "node:path";
import { cached } from "../../src/setup/cache.js";
import { type Command, type Context, run } from "../../src/setup/command.js";
import { cachedEnvironment } from "../../src/setup/environments.js";
import { buildInstrumented } from "../sanitize/build.js";
import { ensureVenv } from "../venv.js";

/** A program that takes libFuzzer's arguments. */
export interface Engine {
  command: Command;
  env: NodeJS.ProcessEnv;
}

export interface Target {
  prepare(context: Context): Promise<Engine>;
  /** How many inputs the seeded pass tries: a few seconds' worth. */
  runs: number;
  /** The longest input, in bytes. */
  length: number;
}

const ATHERIS = "atheris==3.0.0";
const ISTANBUL = "istanbul-lib-instrument@6.0.3";

/** A zTensor 2 file takes a page for each blob. */
export const LONGEST_INPUT = 24 << 10;

export const targets: Record<string, Target> = {
  safetensors: { prepare: native("checkpoint"), runs: 3000, length: 4096 },
  ztensor: { prepare: native("checkpoint"), runs: 3000, length: LONGEST_INPUT },
  mega: { prepare: native("checkpoint"), runs: 3000, length: 4096 },
  gguf: { prepare: native("checkpoint"), runs: 3000, length: 4096 },
  ggml: { prepare: native("checkpoint"), runs: 3000, length: 1024 },
  pytorch: { prepare: native("checkpoint"), runs: 3000, length: 8192 },
  programs: { prepare: native("checkpoint"), runs: 3000, length: LONGEST_INPUT },
  foreign: { prepare: native("checkpoint"), runs: 3000, length: 1024 },
  distributed: { prepare: native("checkpoint"), runs: 3000, length: 12288 },
  pickle: { prepare: native("pickle"), runs: 3000, length: 4096 },
  numpy: { prepare: native("checkpoint"), runs: 3000, length: 4096 },
  config: { prepare: native("config"), runs: 3000, length: 1024 },
  wire: { prepare: native("wire"), runs: 3000, length: 4096 },
  dlpack: { prepare: native("dlpack"), runs: 3000, length: 1088 },
  python: { prepare: python, runs: 3000, length: 4096 },
  typescript: { prepare: typescript, runs: 3000, length: 4096 },
};

let built: ReturnType<typeof buildInstrumented> | undefined;

function build(): ReturnType<typeof buildInstrumented> {
  return (built ??= buildInstrumented("fuzzers"));
}

/** `name` is one that native/fuzz/main.cpp knows. */
function native(name: string): Target["prepare"] {
  return async () => {
    const { buildDir, clang } = await build();
    const env = {
      TENSORSPAN_FUZZ_TARGET: name,
      ASAN_SYMBOLIZER_PATH: clang.symbolizer,
      // Recording a stack for each allocation would take most of the time.
      ASAN_OPTIONS: "malloc_context_size=2:quarantine_size_mb=32",
      UBSAN_OPTIONS: "print_stacktrace=1",
    };
    return { command: [join(buildDir, "tensorspan_fuzz")], env };
  };
}

async function python(context: Context): Promise<Engine> {
  const { python: venv } = await ensureVenv(context);
  const atheris = await cachedEnvironment(venv, [ATHERIS], context);
  const PYTHONPATH = join(atheris, "../../lib", `python${venv.version}`, "site-packages");
  return { command: [venv.path, resolve("test/fuzz/messages.py")], env: { PYTHONPATH, PYTHONHASHSEED: "0" } };
}

async function typescript(context: Context): Promise<Engine> {
  const { buildDir } = await build();
  const istanbul = await cached("fuzzers", [ISTANBUL], context, async (cwd) => {
    await run("install Istanbul", ["npm", "install", "--prefix", cwd, "--ignore-scripts", ISTANBUL], context, { cwd });
  });
  return {
    command: [process.execPath, resolve("test/fuzz/messages.js"), join(buildDir, "tensorspan_fuzz_node.node")],
    env: { NODE_PATH: join(istanbul, "node_modules") },
  };
}
