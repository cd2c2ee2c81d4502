import { existsSync, readdirSync, realpathSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { which } from "../../src/environment/discover.js";
import { cacheDir, packageRoot } from "../../src/environment/paths.js";
import { inspectPython } from "../../src/setup/python.js";
import { fetchSystemPackage, libraries, pipPackage } from "../../src/setup/system.js";
import { findBuildTools, findToolchain } from "../../src/setup/toolchain.js";
import { checkoutPython, scratch, writeProgram } from "../environment/fixtures.js";

const emptyCache = () => ({ env: { ...process.env, TENSORSPAN_CACHE_DIR: scratch() }, verbose: false });
const googleTest = libraries.find(({ name }) => name === "GoogleTest")!;

it("stops with this system's install command where it cannot fetch a library", async () => {
  const bin = scratch();
  writeProgram(join(bin, "dnf"));
  await expect(fetchSystemPackage(googleTest, { env: { PATH: bin }, verbose: false })).rejects.toMatchObject({
    code: "ERR_SETUP",
    message: "GoogleTest is missing. Install it with:\n  sudo dnf install gtest-devel",
  });
});

it("fetches a CMake that configures the build when the system's is too old", async () => {
  const bin = scratch();
  writeProgram(join(bin, "cmake"), "echo cmake version 3.10.2");
  const context = { env: { ...process.env, PATH: bin + delimiter + process.env.PATH }, verbose: false };
  const { cmake, ninja, prefixes } = await findToolchain(await inspectPython(checkoutPython, context), false, context);
  expect(cmake).toContain(realpathSync(cacheDir()));
  const build = scratch();
  const settings = [`-DCMAKE_MAKE_PROGRAM=${ninja}`, `-DCMAKE_PREFIX_PATH=${prefixes.join(";")}`];
  await execa`${cmake} -S ${packageRoot} -B ${build} -G Ninja ${settings}`;
  const object = "CMakeFiles/tensorspan_core.dir/native/core/tensor/dtype.cpp.o";
  await execa`${ninja} -C ${build} ${object}`;
  expect(existsSync(join(build, object))).toBe(true);
});

describe.runIf(process.env.CI || which("apt-get", process.env))("on Debian and Ubuntu", () => {
  it("fetches a GoogleTest that CMake finds and links", async () => {
    const context = emptyCache();
    const prefix = await fetchSystemPackage(googleTest, context);
    const { cmake } = await findBuildTools(await inspectPython(checkoutPython, context), context);
    const cwd = scratch();
    writeFileSync(join(cwd, "main.cpp"), "#include <gtest/gtest.h>\nTEST(Fetched, Runs) { EXPECT_EQ(1 + 1, 2); }\n");
    writeFileSync(
      join(cwd, "CMakeLists.txt"),
      `cmake_minimum_required(VERSION 3.22)
       project(probe CXX)
       find_package(GTest REQUIRED)
       add_executable(probe main.cpp)
       target_link_libraries(probe GTest::gtest_main)`,
    );
    const sh = execa({ cwd });
    expect((await sh`${cmake} -B build -DCMAKE_PREFIX_PATH=${prefix}`).stdout).toContain(`Found GTest: ${prefix}`);
    await sh`${cmake} --build build`;
    expect((await sh`build/probe`).stdout).toContain("[  PASSED  ] 1 test");
  });

  it("fetches Python.h for an interpreter that lacks it", async () => {
    const context = { env: process.env, verbose: false };
    const python = { ...(await inspectPython("/usr/bin/python3", context)), includeDir: scratch() };
    const { pythonIncludeDirs } = await findToolchain(python, false, context);
    const flags = pythonIncludeDirs.flatMap((folder) => ["-isystem", folder]);
    const { stdout } = await execa("c++", [...flags, "-E", "-x", "c++", "-"], { input: "#include <Python.h>\n" });
    const configs = stdout.match(/"[^"\n]*pyconfig\.h"/g);
    expect(configs?.length).toBeGreaterThan(0);
    for (const config of configs ?? []) expect(config).toContain(realpathSync(cacheDir()));
  });

  it("fetches pip on a system that has no package lists", async () => {
    const context = emptyCache();
    const settings = join(scratch(), "apt.conf");
    writeFileSync(settings, `Dir::State::Lists "${scratch()}";\n`);
    const prefix = await fetchSystemPackage(pipPackage, { ...context, env: { ...context.env, APT_CONFIG: settings } });
    const wheels = join(prefix, "share/python-wheels");
    const pip = join(wheels, readdirSync(wheels)[0]!, "pip");
    expect((await execa("/usr/bin/python3", [pip, "--version"])).stdout).toContain(wheels);
    expect(existsSync(join(prefix, "../download"))).toBe(false);
  });
});
