import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { pathTo } from "../checkpoint/support.js";
import { findPython } from "../install/runtimes.js";
import { python, root } from "../support.js";
import { cli } from "./support.js";

const fixtures = join(root, "test/cli/fixtures/types");

function project(name, files) {
  const cwd = pathTo(name);
  for (const [file, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), text);
  }
  return {
    types: (...args) => cli(["types", "--python", python, ...args], { cwd }),
    read: (file) => readFileSync(join(cwd, file), "utf8"),
    write: (file, text) => writeFileSync(join(cwd, file), text),
  };
}

test("writes the fixtures' declarations as they are kept, and warns of each fallback", async () => {
  const args = ["types", "--python", python, "--check", "jobs.py", "net.py"];
  const { stdout, stderr, exitCode } = await cli(args, { cwd: fixtures });
  expect({ stdout, exitCode }).toEqual({ stdout: "jobs.d.ts: up to date\nnet.d.ts: up to date", exitCode: 0 });
  expect(stderr.replaceAll(/:\d+:/g, ":").split("\n")).toEqual([
    "warning: jobs.py: price: Decimal has no TypeScript type, so it is Py.Unknown.",
    "warning: jobs.py: price: Decimal has no TypeScript type, so it is Py.Value.",
    "warning: jobs.py: then: a handle reserves this name, so it is left out. Use py.getattr().",
  ]);
});

test("right calls compile and wrong ones do not", async () => {
  const options = { cwd: root, preferLocal: true, reject: false };
  const { stdout, exitCode } = await execa("tsc", ["--project", fixtures], options);
  expect({ stdout, exitCode }).toEqual({ stdout: "", exitCode: 0 });
});

test("--check fails for a missing or stale file, writes nothing, and ignores what editors change", async () => {
  const { types, read, write } = project("check", { "my_jobs.py": "def f(x: int): ..." });
  const missing = await types("my_jobs.py", "--check");
  expect([missing.exitCode, missing.stdout]).toEqual([1, expect.stringContaining("missing")]);
  expect(await types("my_jobs.py")).toMatchObject({ exitCode: 0, stdout: "my_jobs.d.ts: written" });
  expect(read("my_jobs.d.ts")).toContain("export interface MyJobs ");
  const fromWindows = `\uFEFF${read("my_jobs.d.ts").trimEnd().replaceAll("\n", " \r\n")}`;
  write("my_jobs.d.ts", fromWindows);
  expect((await types("my_jobs.py", "--check")).exitCode).toBe(0);
  write("my_jobs.py", "def f(x: str): ...");
  const { exitCode, stdout } = await types("my_jobs.py", "--check");
  expect([exitCode, stdout]).toEqual([1, expect.stringContaining("stale")]);
  expect(read("my_jobs.d.ts")).toBe(fromWindows);
  await types("my_jobs.py");
  expect(read("my_jobs.d.ts")).toContain("[x: string]");
});

test("follows a package's imports, and runs none of its code", async () => {
  const { types, read } = project("package", {
    "lib/__init__.py": "import absent\nfrom .core import train\nraise SystemExit(9)",
    "lib/core.py": "from . import kinds\ndef train(mode: kinds.Mode) -> None: ...",
    "lib/kinds.py": "import typing as t\nMode = t.Literal['a', -1]",
    "json.py": "raise SystemExit(9)",
  });
  expect(await types("lib", "-o", "out/lib.ts")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(read("out/lib.ts")).toMatch(/interface Lib .*train.*\[mode: ModeInput\].*type ModeInput = "a" \| -1;/s);
});

test("reads each file's own siblings when it is given several", async () => {
  const model = "from helpers import Id\ndef f() -> Id: ...";
  const { types, read } = project("siblings", {
    "first/model.py": model,
    "first/helpers.py": "Id = int",
    "second/model.py": model,
    "second/helpers.py": "Id = str",
  });
  await types("first/model.py", "second/model.py");
  expect(read("first/model.d.ts")).toContain("type Id = number");
  expect(read("second/model.d.ts")).toContain("type Id = string");
});

test("quotes defaults as they are written, in a file of any encoding", async () => {
  const { types, read, write } = project("defaults", { "m.py": "" });
  write("m.py", Buffer.from("# coding: latin-1\r\n\f\r\ndef f(a='é', b=0x1F, c=[\r\n]): ...", "latin1"));
  await types("m.py");
  expect(read("m.d.ts")).toContain("Defaults: `a='é'`, `b=0x1F`.");
});

test(
  "reads type statements and type parameters, inherited ones too",
  { tags: "network", timeout: 300_000 },
  async () => {
    const { path: recent } = await findPython("newest");
    const source = `
from dataclasses import dataclass
type Tree = int | list[Tree]
type Other = Box
class T: ...
def first[T: str](items: list[T]) -> T: ...
@dataclass
class Box[V: bool]:
    item: V
    def get(self) -> V: ...
class Sub(Box[bool]): ...`;
    const { types, read } = project("generic", { "m.py": source });
    expect((await types("m.py", "--python", recent)).stderr).not.toContain("no TypeScript type");
    const text = read("m.d.ts");
    expect(text).toContain("export type Tree = number | Tree[];");
    expect(text).toContain("export type Other = Box;");
    expect(text).toContain(`[items: readonly string[]], ["items"]>): Py.Result<R, string>;`);
    expect(text).toContain(`[item: boolean], ["item"]>): Py.Result<R, Sub>;`);
    expect(text).toMatch(/interface Sub .*item: Py.Attribute<boolean>.*Py.Result<R, boolean>/s);
  },
);

test("keeps a file that it did not generate, and goes on after a bad module", async () => {
  const { types, read } = project("bad", { "a.py": "", "a.d.ts": "mine", "b.py": "\ndef (", "c.py": "" });
  const { exitCode, stdout, stderr } = await types("a.py", "b.py", "absent.py", "c.py");
  expect([exitCode, stdout, read("a.d.ts")]).toEqual([3, "c.d.ts: written", "mine"]);
  expect(stderr).toMatch(/a\.d\.ts: it is not a generated file.*b\.py, line 2.*absent\.py.*No such file/s);
  expect((await types("a.py", "--check")).stdout).toMatch(/not a generated file\. Move it/);
  expect((await types("a.py", "c.py", "-o", "one.ts")).exitCode).toBe(2);
  expect((await types("a.py", "-o", "c.py")).exitCode).toBe(2);
});
