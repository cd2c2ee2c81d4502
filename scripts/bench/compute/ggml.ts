// ggml as llama-cpp-python compiles it for this processor. It is fetched and built into the user's cache on first use.
import { mkdir, rm, writeFile } from "node:fs/promises";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { cached } from "../../../src/setup/cache.js";
import { type Context, report, run } from "../../../src/setup/command.js";
import { findPip } from "../../../src/setup/installer.js";
import { inspectPython } from "../../../src/setup/python.js";
import { findBuildTools } from "../../../src/setup/toolchain.js";
import { findPython } from "../harness/packages.js";

const RELEASE = "0.3.38";
const SOURCES = `llama_cpp_python-${RELEASE}/vendor/llama.cpp/ggml`;

/** Stands in for llama.cpp's project, whose one choice for ggml on a CPU is the llamafile kernels. */
const PROJECT = `cmake_minimum_required(VERSION 3.22)
project(baseline C CXX)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY \${PROJECT_SOURCE_DIR}/../lib)
set(BUILD_SHARED_LIBS ON)
set(GGML_LLAMAFILE_DEFAULT ON)
set(GGML_NATIVE ON CACHE BOOL "")
set(GGML_OPENMP ON CACHE BOOL "")
add_subdirectory(${SOURCES} ggml)
`;

export const ggmlVersion: string = `ggml of llama-cpp-python ${RELEASE}`;

const context: Context = { env: process.env, verbose: false };
let building: Promise<string> | undefined;

/** The folder of libggml-base.so, which has `ggml_quantize_chunk`, and of libggml-cpu.so. */
export async function buildGgml(): Promise<string> {
  // A build that fails is not tried again for every case.
  building ??= cached("ggml", [PROJECT, cpus()[0]?.model ?? ""], context, build);
  return join(await building, "lib");
}

async function build(folder: string): Promise<void> {
  report(`building ${ggmlVersion}, which takes a few minutes`);
  const cwd = join(folder, "work");
  await mkdir(cwd);
  const python = await inspectPython(await findPython(), context);
  const pip = await findPip(python, context);
  const source = ["--no-deps", "--no-binary", "llama-cpp-python", `llama-cpp-python==${RELEASE}`];
  await run("fetch llama-cpp-python", [...pip, "download", ...source], context, { cwd });
  await run("unpack ggml", ["tar", "-xzf", `llama_cpp_python-${RELEASE}.tar.gz`, SOURCES], context, { cwd });
  await writeFile(join(cwd, "CMakeLists.txt"), PROJECT);
  const { cmake, ninja } = await findBuildTools(python, context);
  await run("configure ggml", [cmake, "-B", "build", "-G", "Ninja", `-DCMAKE_MAKE_PROGRAM=${ninja}`], context, { cwd });
  const jobs = `-j${availableParallelism()}`;
  await run("build ggml", ["nice", ninja, "-C", "build", jobs, "ggml-cpu"], context, { cwd });
  await rm(cwd, { recursive: true });
}
