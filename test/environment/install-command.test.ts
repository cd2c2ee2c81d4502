import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, it } from "vitest";
import { FROM_PATH } from "../../src/environment/discover.js";
import { installCommand, setupAdvice } from "../../src/environment/index.js";
import { resolveInterpreter } from "../../src/setup/interpreter.js";
import { makeVenv, scratch, writeProgram } from "./fixtures.js";

it("gives a command that a shell passes on word for word", async () => {
  const python = writeProgram(join(scratch(), "python"), `printf '%s\\n' "$@"`);
  const packages = ["torch>=2", "jax[cpu]", "a; echo $HOME `id` 'b'"];
  const command = installCommand(await resolveInterpreter({ python }), packages);
  const { stdout } = await execa("sh", ["-c", command]);
  expect(stdout.split("\n")).toEqual(["-m", "pip", "install", ...packages]);
});

it("does not suggest pip to an environment that has none", () => {
  const folder = scratch();
  const interpreter = { path: makeVenv(folder), source: "VIRTUAL_ENV" };
  expect(installCommand(interpreter, ["torch"])).toMatch(/ -m ensurepip && .* -m pip install torch$/);
  appendFileSync(join(folder, "pyvenv.cfg"), "uv = 0.9.0\n");
  expect(installCommand(interpreter, ["torch"])).toMatch(/^uv pip install --python '.*' torch$/);
  writeProgram(join(folder, "bin/pip"));
  expect(installCommand(interpreter, ["torch"])).toMatch(/^'[^&]*python' -m pip install torch$/);
});

it("suggests set-up for a distribution's Python, which pip refuses to touch", () => {
  const usr = scratch();
  mkdirSync(join(usr, "lib/python3.12"), { recursive: true });
  writeFileSync(join(usr, "lib/python3.12/EXTERNALLY-MANAGED"), "");
  const path = writeProgram(join(usr, "bin/python3.12"));
  expect(installCommand({ path, source: FROM_PATH }, ["torch"])).toBe("npx tensorspan setup torch");
  expect(setupAdvice({ path, source: FROM_PATH }, ["pyzmq"])).toBe("Run: npx tensorspan setup");
  expect(setupAdvice({ path, source: "TENSORSPAN_PYTHON" }, ["pyzmq"])).toMatch(
    /leave out TENSORSPAN_PYTHON and run: npx tensorspan setup$/,
  );
  writeFileSync(join(usr, "pyvenv.cfg"), "");
  expect(setupAdvice({ path, source: "VIRTUAL_ENV" }, ["pyzmq"])).toMatch(/^Run: .* -m pip install pyzmq$/);
});

it("suggests set-up before pip for any other python3 on PATH that lacks the worker's packages", () => {
  const path = writeProgram(join(scratch(), "python3"));
  expect(setupAdvice({ path, source: FROM_PATH }, ["pyzmq"])).toMatch(
    /^Run: npx tensorspan setup\n.* -m pip install pyzmq$/,
  );
});
