import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { packageRoot } from "../../src/environment/index.js";
import { resolveInterpreter } from "../../src/setup/interpreter.js";
import { makeVenv, noneActive, scratch, writeProgram } from "./fixtures.js";

let root: string;
beforeEach(() => {
  root = scratch();
  process.chdir(root);
});
afterEach(() => process.chdir(packageRoot));

const fakeEnvironment = (name: string) => writeProgram(join(root, name, "bin/python"));

describe("choosing the interpreter", () => {
  it("prefers the option, then TENSORSPAN_PYTHON, VIRTUAL_ENV, CONDA_PREFIX, .venv and python3", async () => {
    const [option, variable, virtual, conda, venv] = ["a", "b", "c", "d", "project/.venv"].map(fakeEnvironment);
    const system = writeProgram(join(root, "bin/python3"));
    const cwd = join(root, "project");
    const env: NodeJS.ProcessEnv = {
      PATH: join(root, "bin"),
      TENSORSPAN_PYTHON: variable,
      VIRTUAL_ENV: join(root, "c"),
      CONDA_PREFIX: join(root, "d"),
    };

    expect(await resolveInterpreter({ python: option, cwd, env })).toEqual({
      path: option,
      source: "the python option",
    });
    for (const [source, path] of Object.entries({
      TENSORSPAN_PYTHON: variable,
      VIRTUAL_ENV: virtual,
      CONDA_PREFIX: conda,
    })) {
      expect(await resolveInterpreter({ cwd, env })).toEqual({ path, source });
      env[source] = undefined;
    }
    expect(await resolveInterpreter({ cwd, env })).toEqual({ path: venv, source: "the nearest .venv" });
    expect(await resolveInterpreter({ cwd: root, env })).toEqual({ path: system, source: "python3 on PATH" });
  });

  it("takes the nearest .venv above cwd, and does not follow its link out of the environment", async () => {
    fakeEnvironment(".venv");
    const near = makeVenv(join(root, "project/.venv"));
    const cwd = join(root, "project/src/deep");
    mkdirSync(cwd, { recursive: true });
    expect((await resolveInterpreter({ cwd, env: noneActive })).path).toBe(near);
  });

  it("uses the host's .venv for a worker that runs outside the project", async () => {
    const venv = fakeEnvironment(".venv");
    expect((await resolveInterpreter({ cwd: scratch(), env: noneActive })).path).toBe(venv);
  });

  it("passes over a conda environment that has no Python", async () => {
    const venv = fakeEnvironment(".venv");
    expect((await resolveInterpreter({ env: { ...noneActive, CONDA_PREFIX: scratch() } })).path).toBe(venv);
  });

  it("accepts a command name, a relative path and an environment's folder", async () => {
    const path = fakeEnvironment("env");
    for (const python of ["python", "env/bin/python", "env", join(root, "env")]) {
      expect((await resolveInterpreter({ python, env: { PATH: join(root, "env/bin") } })).path).toBe(path);
    }
  });

  it("starts no process", async () => {
    await resolveInterpreter({ python: writeProgram(join(root, "python"), "touch started") });
    expect(existsSync("started")).toBe(false);
  });
});

describe("when there is no interpreter", () => {
  const notFound = (text: string) => ({ code: "ERR_PYTHON_NOT_FOUND", message: expect.stringContaining(text) });

  it("never replaces a wrong path by another interpreter", async () => {
    fakeEnvironment(".venv");
    const wrong = join(root, "missing/python");
    await expect(resolveInterpreter({ python: wrong })).rejects.toMatchObject(
      notFound(`the python option: ${wrong} does not exist`),
    );
    await expect(resolveInterpreter({ env: { TENSORSPAN_PYTHON: wrong } })).rejects.toMatchObject(
      notFound(`TENSORSPAN_PYTHON: ${wrong} does not exist`),
    );
  });

  it("says what is wrong with a path that exists", async () => {
    writeFileSync("notes.txt", "");
    await expect(resolveInterpreter({ python: "./notes.txt" })).rejects.toMatchObject(notFound("is not executable"));
    await expect(resolveInterpreter({ python: root })).rejects.toMatchObject(notFound("a folder without bin/python"));
  });

  it("reports a .venv whose Python was removed", async () => {
    mkdirSync(".venv/bin", { recursive: true });
    symlinkSync(join(root, "removed"), ".venv/bin/python");
    await expect(resolveInterpreter({ env: noneActive })).rejects.toMatchObject(notFound(`Delete ${root}/.venv`));
  });

  it("lists every place that it tried", async () => {
    const env = { ...noneActive, VIRTUAL_ENV: join(root, "gone"), PATH: join(root, "bin") };
    await expect(resolveInterpreter({ env })).rejects.toMatchObject({
      code: "ERR_PYTHON_NOT_FOUND",
      message: [
        "Cannot find Python. Tried:",
        "  the python option: not given",
        "  TENSORSPAN_PYTHON: not set",
        `  VIRTUAL_ENV: ${root}/gone/bin/python does not exist`,
        "  CONDA_PREFIX: not set",
        `  .venv: none in ${root} or above`,
        `  python3: not on PATH (${root}/bin)`,
        "Install Python 3.11 or later, then run `npx tensorspan setup`.",
      ].join("\n"),
    });
  });

  it.each(["", 3, null])("refuses %j as the python option", async (python: any) => {
    await expect(resolveInterpreter({ python })).rejects.toMatchObject({ code: "ERR_INVALID_ARGUMENT" });
  });
});
