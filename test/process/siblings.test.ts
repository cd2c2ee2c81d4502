import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { fixtures } from "../conformance/kind.js";
import { start, temporaryFolder } from "./support.js";

async function startWith(files) {
  const cwd = temporaryFolder();
  for (const [name, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  return (await start({ cwd })).py;
}

test("a process that multiprocessing spawns gets the same siblings as its parent", async () => {
  const { py } = await start({ cwd: fixtures });
  await py.import("./siblings/first/model.py");
  expect(await py.call("./siblings/second/model.py:folders_in_child")).toEqual(Array(5).fill("second"));
});

test("a file's sibling and a module of the worker's folder stay apart, whichever is imported first", async () => {
  const get = "def get():\n    import helpers\n    return helpers.FOLDER";
  const py = await startWith({
    "helpers.py": "FOLDER = 'top'",
    "main.py": get,
    "sub/helpers.py": "FOLDER = 'sub'",
    "sub/job.py": get,
  });
  expect([await py.call("./sub/job.py:get"), await py.call("main:get")]).toEqual(["sub", "top"]);
  expect(await py.call("./sub/helpers.py:FOLDER.upper")).toBe("SUB");
});

test("files in two packages get the siblings that they name without the package", async () => {
  const files = ["one", "two"].flatMap((name) => [
    [`${name}/__init__.py`, ""],
    [`${name}/helpers.py`, `FOLDER = '${name}'`],
    [`${name}/job.py`, "from helpers import FOLDER"],
  ]);
  const py = await startWith(Object.fromEntries(files));
  expect([await py.call("./one/job.py:FOLDER.upper"), await py.call("./two/job.py:FOLDER.upper")]).toEqual([
    "ONE",
    "TWO",
  ]);
});

test("a file may have any name, and one named after a library still imports that", async () => {
  const py = await startWith({
    "sub/json.py": "import json\nrun = json.dumps",
    "sub/msgspec.py": "import msgspec\nrun = msgspec.to_builtins",
    "sub/my-file.v2.py": "run = str",
  });
  const calls = ["json", "msgspec", "my-file.v2"].map((name) => py.call(`./sub/${name}.py:run`, [1]));
  expect(await Promise.all(calls)).toEqual(["1", 1, "1"]);
});

test("Python's import functions are left alone while no name is contested", async () => {
  const py = await startWith({ "one/a.py": "", "two/b.py": "" });
  await Promise.all([py.import("./one/a.py"), py.import("./two/b.py")]);
  expect(await py.call("builtins:eval", ["type(__import__).__name__"])).toBe("builtin_function_or_method");
});

test("a pickle never gives another folder's class", async () => {
  const job = `import pickle, helpers
def dump(): return pickle.dumps(helpers.Net())
def load(data): return pickle.loads(data).folder`;
  const files = ["one", "two"].flatMap((name) => [
    [`${name}/helpers.py`, `class Net: folder = "${name}"`],
    [`${name}/job.py`, job],
  ]);
  const py = await startWith(Object.fromEntries(files));
  const [one, two] = [await py.import("./one/job.py"), await py.import("./two/job.py")];
  // Each is what the other folder would write in a worker that had imported that one first.
  const [plain, aliased] = [await one.dump(), await two.dump()];
  expect([await one.load(plain), await two.load(aliased)]).toEqual(["one", "two"]);
  await expect(two.load(plain)).rejects.toThrow(/one\/helpers.*two\/helpers/);
  await expect(one.load(aliased)).rejects.toThrow(/two\/helpers.*one\/helpers/);
  await expect(py.call("pickle:loads", [plain])).rejects.toThrow(/one\/helpers.*two\/helpers/);
});
