import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { packageRoot } from "../../src/environment/index.js";
import { workerRequirements } from "../../src/environment/requirements.js";
import { extendEnvironment } from "../../src/setup/environments.js";
import { resolveInterpreter } from "../../src/setup/interpreter.js";
import { inspectPython } from "../../src/setup/python.js";
import { checkoutPython, makeVenv, privateIndex, scratch, versionOf, writeProgram } from "../environment/fixtures.js";

const workerWheels = ["pyzmq", "msgspec", "numpy", "ml_dtypes"].map((name) => [name, "99"]);

describe("the packages option", () => {
  it("gives an environment with the packages and the worker's needs, and nothing of the base's", async () => {
    const { path } = await resolveInterpreter({ python: checkoutPython, packages: ["six"] });
    const code =
      "import six, zmq, msgspec, numpy, ml_dtypes, importlib.util as u; print(six.PY3, u.find_spec('torch'))";
    expect((await execa(path, ["-c", code])).stdout).toBe("True None");
  }, 300_000);

  it("installs from the index that pip is set to, once, whatever the order of the packages", async () => {
    const { env } = privateIndex(...workerWheels, ["alpha", "1"], ["beta", "2"]);
    const first = await resolveInterpreter({ python: checkoutPython, packages: ["alpha", "beta"], env });
    expect([versionOf(first.path, "beta"), versionOf(first.path, "numpy")]).toEqual(["2", "99"]);

    const offline = { ...env, PIP_FIND_LINKS: undefined };
    const again = await resolveInterpreter({ python: checkoutPython, packages: ["beta", "alpha"], env: offline });
    expect(again).toEqual(first);
  });

  it("follows edits to a local folder, to its requirements and to a wheel that is built again", async () => {
    const [folder, wheels] = [scratch(), scratch()];
    const env = { TENSORSPAN_CACHE_DIR: scratch() };
    const declare = (needs) =>
      writeFileSync(
        join(folder, "pyproject.toml"),
        `[project]\nname = "mine"\nversion = "1"\ndependencies = [${needs}]`,
      );
    async function versionIn(path, version, prepare?) {
      writeFileSync(join(folder, "mine.py"), `version = "${version}"`);
      await prepare?.();
      const interpreter = await resolveInterpreter({ python: checkoutPython, packages: [path], env });
      return versionOf(interpreter.path, "mine");
    }
    declare("");
    expect([await versionIn(folder, "a"), await versionIn(folder, "bb")]).toEqual(["a", "bb"]);
    expect(readdirSync(join(env.TENSORSPAN_CACHE_DIR, "environments"))).toHaveLength(2);
    declare('"six"');
    expect(await versionIn(folder, '"; import six; version = "with six')).toBe("with six");

    const build = () => execa(checkoutPython, ["-m", "pip", "wheel", "--no-deps", "-w", wheels, folder]);
    const wheel = join(wheels, "mine-1-py3-none-any.whl");
    expect([await versionIn(wheel, "c", build), await versionIn(wheel, "dd", build)]).toEqual(["c", "dd"]);
  }, 600_000);

  it("names a package that cannot be installed, and keeps nothing", async () => {
    const { env } = privateIndex(...workerWheels);
    await expect(resolveInterpreter({ python: checkoutPython, packages: ["absent"], env })).rejects.toMatchObject({
      code: "ERR_SETUP",
      message: expect.stringContaining("No matching distribution found for absent"),
    });
    expect(readdirSync(join(env.TENSORSPAN_CACHE_DIR, "environments"))).toEqual([]);
  });

  it.each([[["--no-deps"]], [["-rlist.txt"]], [[" -e ."]], [["six\n--pre"]], [[""]], [[1]], ["torch"], [null]])(
    "refuses %j",
    async (packages: any) => {
      await expect(resolveInterpreter({ packages })).rejects.toMatchObject({ code: "ERR_INVALID_ARGUMENT" });
    },
  );

  it("refuses a Python that is too old, and a program that is no Python", async () => {
    const old = writeProgram(join(scratch(), "python"), "printf '%s\\n' /base 3.9 /include /site");
    await expect(resolveInterpreter({ python: old, packages: [] })).rejects.toThrow(/needs Python 3\.11 .* is 3\.9/);
    await expect(resolveInterpreter({ python: "true", packages: [] })).rejects.toThrow("not a Python interpreter");
  });
});

describe("setting up a user's own environment", () => {
  it("adds what is missing and changes no installed version", async () => {
    const context = privateIndex(["base", "1"], ["base", "2"], ["addon", "1", "base"], ["addon", "2", "base>=2"]);
    const python = await inspectPython(makeVenv(scratch()), context);
    await extendEnvironment(python, ["base==1"], context);

    await extendEnvironment(python, ["addon"], context);
    await expect(extendEnvironment(python, ["base>=2"], context)).rejects.toMatchObject({ code: "ERR_SETUP" });
    expect([versionOf(python.path, "base"), versionOf(python.path, "addon")]).toEqual(["1", "1"]);
  });
});

it("gives the wheel the npm package's version and the worker's requirements", async () => {
  const code = "import json, tomllib; print(json.dumps(tomllib.load(open('pyproject.toml', 'rb'))['project']))";
  const { stdout } = await execa(checkoutPython, ["-c", code], { cwd: packageRoot });
  const { version } = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));
  expect(JSON.parse(stdout)).toMatchObject({ version, dependencies: workerRequirements });
});
