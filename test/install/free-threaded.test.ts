import { symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { packageRoot, pythonPackageDir } from "../../src/environment/index.js";
import { pool, spawn } from "../../src/index.js";
import { inspectPython } from "../../src/setup/python.js";
import { checkoutPython, makeVenv, noneActive, scratch } from "../environment/fixtures.js";
import { context, fetchPython } from "./runtimes.js";

const CAUSE = /free-threaded build of Python 3\.\d+/;

function tensorspan(command, cwd, env) {
  const options = { cwd, env: { ...noneActive, ...env }, reject: false, all: true };
  return execa(process.execPath, [join(packageRoot, "bin/tensorspan.js"), command], options);
}

describe.each(["3.13", "3.14"])("free-threaded Python %s", (version) => {
  let python;
  beforeAll(async () => {
    python = await fetchPython(`python-freethreading=${version}`);
  });

  test.each(["0", "1"])("cannot import tensorspan, with PYTHON_GIL=%s", async (gil) => {
    const env = { PYTHONPATH: pythonPackageDir, PYTHON_GIL: gil };
    const { exitCode, stderr } = await execa(python, ["-B", "-c", "import tensorspan._native"], { env, reject: false });
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(new RegExp(`ImportError: .*${CAUSE.source}`))]);
  });

  test("is refused by spawn and pool", async () => {
    const refusal = { code: "ERR_PYTHON_NOT_FOUND", message: expect.stringMatching(CAUSE) };
    await expect(spawn({ python })).rejects.toMatchObject(refusal);
    await expect(spawn({ python, packages: [] })).rejects.toMatchObject(refusal);
    await expect(pool({ python, size: 2 })).rejects.toMatchObject(refusal);
  });

  async function expectRefusals(cwd, env, advice) {
    for (const command of ["setup", "doctor"]) {
      const { exitCode, all } = await tensorspan(command, cwd, env);
      expect(exitCode).toBeGreaterThan(0);
      expect(all.replaceAll(/\s+/g, " ")).toMatch(new RegExp(`${CAUSE.source}.*${advice}.*npx tensorspan setup`));
    }
  }

  async function expectHealthy(cwd, env) {
    for (const command of ["setup", "doctor"]) {
      const { exitCode, all } = await tensorspan(command, cwd, env);
      if (exitCode !== 0) expect.fail(all);
    }
  }

  // Following the advice makes an environment, so each way of choosing Python is tried with one version.
  test.runIf(version === "3.13")(
    "is refused by setup and doctor in an active environment, and their advice works",
    async () => {
      const [cwd, env] = [scratch(), { CONDA_PREFIX: dirname(dirname(python)) }];
      await expectRefusals(cwd, env, "set TENSORSPAN_PYTHON to that folder");
      makeVenv(join(cwd, "standard"));
      await expectHealthy(cwd, { ...env, TENSORSPAN_PYTHON: join(cwd, "standard") });
    },
  );

  test.runIf(version === "3.14")(
    "is refused by setup and doctor as python3 on PATH, and their advice works",
    async () => {
      const [cwd, bin] = [scratch(), scratch()];
      symlinkSync(python, join(bin, "python3"));
      await expectRefusals(cwd, { PATH: bin }, "put it on PATH");
      const standard = await inspectPython(checkoutPython, context);
      symlinkSync(standard.base, join(bin, `python${standard.version}`));
      await expectHealthy(cwd, { PATH: bin + delimiter + process.env.PATH });
    },
  );
});
