// @module-tag slow
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { checkoutPython, makeVenv, scratch, writeProgram } from "../environment/fixtures.js";
import { features } from "../features.js";
import { root } from "../support.js";
import { BIN, cli } from "./support.js";

async function doctor(env, { bin = BIN, limits = ":" } = {}) {
  const words = ["-c", `${limits}; exec "$@"`, "sh", process.execPath, bin, "doctor", "--json"];
  const { exitCode, stdout } = await execa("/bin/sh", words, {
    env: { PATH: "/nonexistent", ...env },
    extendEnv: false,
    cwd: scratch(),
    reject: false,
  });
  const { ok, checks } = JSON.parse(stdout);
  const problems = checks.filter(({ status }) => status === "problem");
  for (const { fix } of problems) expect(fix).toBeTruthy();
  expect([ok, exitCode]).toEqual(problems.length === 0 ? [true, 0] : [false, 1]);
  return { problems: problems.map(({ id }) => id), ...Object.fromEntries(checks.map((check) => [check.id, check])) };
}

/** The checkout's Python, with these modules in front of its own. */
function shadowing(modules: Record<string, string>) {
  const folder = scratch();
  for (const [name, source] of Object.entries(modules)) writeFileSync(join(folder, `${name}.py`), source);
  return { TENSORSPAN_PYTHON: checkoutPython, PYTHONPATH: folder };
}

describe("doctor", () => {
  test("passes a good set-up, after round trips with no copy in NumPy and PyTorch", async () => {
    const found = await doctor({ TENSORSPAN_PYTHON: checkoutPython });
    expect(found.problems).toEqual([]);
    expect(found.interpreter.details).toMatchObject({ path: checkoutPython, source: "TENSORSPAN_PYTHON" });
    expect(found.packages.details.numpy).toMatch(/^\d+\.\d+/);
    expect(found.addon.details.features).toEqual(features);
    expect(found.torch.status).toBe(features.importRedirection ? "ok" : "warning");
    for (const check of features.importRedirection ? [found.numpy, found.torch] : [found.numpy]) {
      expect(check).toMatchObject({ status: "ok", details: { copiedBytes: 0, sharedAllocator: "active" } });
    }
  });

  test("says what to do with no Python, and still checks the rest, within a narrow terminal", async () => {
    const { exitCode, stdout } = await cli(["doctor"], { cwd: scratch(), env: { COLUMNS: "40" } });
    expect(exitCode).toBe(1);
    expect(stdout).toContain("Fix: Install Python 3.11 or later");
    expect(stdout).toContain("✓ Shared memory");
    expect(stdout.split("\n").filter((line) => line.length > 40 && !line.includes("Fix:"))).toEqual([]);
  });

  test("tells an old Python from a program that is none", async () => {
    const [old, other] = await Promise.all(
      ["echo version 3.9.2", "echo oops >&2; exit 1"].map((script) =>
        doctor({ TENSORSPAN_PYTHON: writeProgram(join(scratch(), "python"), script) }),
      ),
    );
    expect(old.interpreter.message).toMatch(/is Python 3\.9\.2, and Python 3\.11 or later is needed/);
    expect(other.interpreter.message).toMatch(/does not run as Python: oops/);
  });

  test("gives the command for missing packages, and installs nothing", async () => {
    const venv = scratch();
    makeVenv(venv);
    const before = readdirSync(venv, { recursive: true });
    const found = await doctor({ VIRTUAL_ENV: venv });
    expect(found.problems).toEqual(["packages"]);
    expect(found.packages.fix).toMatch(/pip install 'pyzmq>=25' 'msgspec.*'numpy.*'ml_dtypes/);
    expect([found.optional.status, found.worker.status]).toEqual(["absent", "skipped"]);
    expect(readdirSync(venv, { recursive: true })).toEqual(before);
  });

  test("reports a package that crashes on import, and a PyTorch that does not load", async () => {
    const [required, optional] = await Promise.all([
      doctor(shadowing({ zmq: "import os; os.kill(os.getpid(), 9)" })),
      doctor(shadowing({ torch: "raise OSError('libcudart.so is missing')" })),
    ]);
    expect(required.packages.message).toContain("pyzmq does not import: it crashed with SIGKILL");
    expect(required.packages.fix).toContain("--force-reinstall");
    expect(optional.problems).toEqual(["torch"]);
    expect(optional.torch.message).toContain("libcudart.so is missing");
  });

  test("works when the native code is missing or cut off", async () => {
    const copy = scratch();
    for (const part of ["bin", "dist", "package.json"]) cpSync(join(root, part), join(copy, part), { recursive: true });
    symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
    cpSync(join(root, "python/tensorspan"), join(copy, "python/tensorspan"), {
      recursive: true,
      filter: (path) => !path.endsWith(".so"),
    });
    const bin = join(copy, "bin/tensorspan.js");
    const missing = await doctor({ TENSORSPAN_PYTHON: checkoutPython }, { bin });
    expect(missing.problems).toEqual(["extension", "addon"]);
    expect(missing.addon.message).toContain("has not been built");

    const folder = `prebuilds/${process.platform}-${process.arch}`;
    mkdirSync(join(copy, folder), { recursive: true });
    const start = readFileSync(join(root, folder, "tensorspan.node")).subarray(0, 2 ** 16);
    writeFileSync(join(copy, folder, "tensorspan.node"), start);
    const cut = await doctor({}, { bin, limits: "ulimit -c 0" });
    expect(cut.addon).toMatchObject({ status: "problem", fix: expect.stringContaining("npx tensorspan setup") });
  });

  test("names the setting or the limit that stops shared memory", async () => {
    const [setting, limited] = await Promise.all([
      doctor({ TENSORSPAN_SHM: "disk" }),
      doctor({}, { limits: "ulimit -f 100; ulimit -n 128" }),
    ]);
    expect(setting["shared-memory"]).toMatchObject({ status: "problem", fix: "Unset TENSORSPAN_SHM." });
    expect(limited["shared-memory"]).toMatchObject({ status: "problem", fix: expect.stringContaining("ulimit -f") });
    expect(limited.limits).toMatchObject({ status: "warning", details: { openFiles: 128 } });
    expect(limited.limits.fix).toContain("ulimit -n");
  });
});
