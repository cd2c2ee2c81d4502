import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { spawn } from "../../src/index.js";
import { findPython } from "../install/runtimes.js";
import { python, root } from "../support.js";
import { cli } from "./support.js";
import { project } from "./types-support.js";

const fixtures = join(root, "test/cli/fixtures/types");
const FIXTURES = ["jobs", "net", "values", "plans", "tables"];

test("writes the fixtures' declarations as they are kept, and warns of each fallback", async () => {
  const args = ["types", "--python", python, "--check", ...FIXTURES.map((name) => `${name}.py`)];
  const { stdout, stderr, exitCode } = await cli(args, { cwd: fixtures });
  expect([stdout.split("\n"), exitCode]).toEqual([FIXTURES.map((name) => `${name}.d.ts: up to date`), 0]);
  expect(stderr.replaceAll(/:\d+:/g, ":").split("\n")).toEqual([
    "warning: jobs.py: price: Fraction has no TypeScript type, so it is Py.Unknown.",
    "warning: jobs.py: price: Fraction has no TypeScript type, so it is Py.Value.",
    "warning: jobs.py: then: a handle reserves this name, so it is left out. Use py.getattr().",
  ]);
});

test("right calls compile and wrong ones do not", { tags: "slow" }, async () => {
  const options = { cwd: root, preferLocal: true, reject: false };
  const { stdout, exitCode } = await execa("tsc", ["--project", fixtures], options);
  expect({ stdout, exitCode }).toEqual({ stdout: "", exitCode: 0 });
});

test("declares as objects exactly the records that a worker returns as objects, with the same keys", async () => {
  const source = readFileSync(join(fixtures, "forms.py"), "utf8");
  const { types, read, cwd } = project("forms", { "forms.py": source });
  expect(await types("forms.py")).toMatchObject({ exitCode: 0, stderr: "" });
  await using py = await spawn({ cwd });
  const declared = {};
  const returned = {};
  for (const [, name] of source.matchAll(/^class (\w+)/gm)) {
    const body = new RegExp(`^export type ${name} = {(.*?)^};`, "ms").exec(read("forms.d.ts"))?.[1];
    declared[name!] = body?.match(/(?<=^  )\w+/gm) ?? "handle";
    const value = await py.call(`./forms.py:${name}`);
    returned[name!] = typeof value === "function" ? "handle" : Object.keys(value);
  }
  expect(declared).toEqual(returned);
  expect(returned).toMatchObject({ Bare: ["x"], WithMethod: "handle" });
});

test("a table's declarations compile without apache-arrow", { tags: "slow" }, async () => {
  const { types, compile } = project("no-arrow", {
    "m.py": "import polars as pl\ndef f(table: pl.DataFrame, n: int) -> pl.DataFrame: ...",
    "use.ts": `import type { M } from "./m.js";
      declare const m: M;
      await m.f(await m.f({}, 1), 2);
      // @ts-expect-error
      await m.f({}, "1");`,
  });
  await types("m.py");
  expect(await compile()).toBe("");
});

test("checks a call with a hundred parameters", { tags: "slow" }, async () => {
  const fields = Array.from({ length: 100 }, (_, i) => `    f${i}: int = 0\n`).join("");
  const { types, compile } = project("wide", {
    "m.py": `import dataclasses\n@dataclasses.dataclass\nclass Wide:\n${fields}`,
    "use.ts": `import { kwargs } from "tensorspan";
      declare const m: import("./m.js").M;
      await m.Wide(1, kwargs({ f99: 1 }));
      // @ts-expect-error
      await m.Wide(kwargs({ f100: 1 }));`,
  });
  await types("m.py");
  expect(await compile()).toBe("");
});

test("the compiler names the field or the keyword that is wrong", { tags: "slow" }, async () => {
  const { types, compile } = project("blame", {
    "m.py": readFileSync(join(fixtures, "plans.py"), "utf8"),
    "use.ts": `import { kwargs } from "tensorspan";
      declare const m: import("./m.js").M;
      await m.plan({ name: "a", lr: "x" });
      await m.plan(kwargs({ config: { name: "a", lr: "x" } }));
      await m.Plan({ name: "a", lr: "x" }, "out");
      await m.Plan({ name: "a" }, "out", kwargs({ tags: 1 }));`,
  });
  await types("m.py");
  const errors = (await compile()).split(/\n(?! )/);
  const blamed = errors.map((error) => [...error.matchAll(/property '(\w+)' are incompatible/g)].at(-1)?.[1]);
  expect(blamed).toEqual(["lr", "lr", "lr", "tags"]);
});

test("declares the same whether a library's names are imported one by one or with a star", async () => {
  const imports = {
    abc: "ABC",
    attrs: "define",
    dataclasses: "dataclass, InitVar",
    datetime: "date",
    decimal: "Decimal",
    enum: "Enum, IntEnum, auto",
    msgspec: "Struct",
    "numpy.typing": "NDArray",
    numpy: "float32",
    pydantic: "BaseModel, Field, PositiveInt",
    typing: "Optional, TypedDict",
  };
  const body = `
class Kind(Enum): A = auto()
class Level(IntEnum): LOW = 1
class Model(BaseModel, ABC): n: PositiveInt = Field(alias="count")
class Message(Struct): day: Optional[date]
class Row(TypedDict): price: Decimal
@define
class Box: weights: NDArray[float32]
@dataclass
class Data: seed: InitVar[int]`;
  const source = (names) =>
    Object.entries(imports)
      .map(([library, listed]) => `from ${library} import ${names ?? listed}\n`)
      .join("") + body;
  const { types, read } = project("stars", { "named/m.py": source(undefined), "starred/m.py": source("*") });
  expect(await types("named/m.py", "starred/m.py")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(read("starred/m.d.ts")).toBe(read("named/m.d.ts"));
  expect(read("starred/m.d.ts")).toContain("export type Model = {\n  n: number;\n};");
});

test("does not guess whether a record with a base from elsewhere has methods", async () => {
  const source =
    "import dataclasses, other\n@dataclasses.dataclass\nclass A(other.Mixin):\n    x: int\ndef f() -> A: ...";
  const { types, read } = project("mixin", { "m.py": source });
  expect((await types("m.py")).stderr).toContain("may give A methods");
  expect(read("m.d.ts")).toContain("f<R = undefined>(...args: Py.Call<R>): Py.Result<R, Py.Unknown>;");
});

test(
  "--check fails for a missing or stale file, writes nothing, and ignores what editors change",
  { tags: "slow" },
  async () => {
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
  },
);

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

test("keeps a file that it did not generate, and goes on after a bad module", { tags: "slow" }, async () => {
  const { types, read } = project("bad", { "a.py": "", "a.d.ts": "mine", "b.py": "\ndef (", "c.py": "" });
  const { exitCode, stdout, stderr } = await types("a.py", "b.py", "absent.py", "c.py");
  expect([exitCode, stdout, read("a.d.ts")]).toEqual([3, "c.d.ts: written", "mine"]);
  expect(stderr).toMatch(/a\.d\.ts: it is not a generated file.*b\.py, line 2.*absent\.py.*No such file/s);
  expect((await types("a.py", "--check")).stdout).toMatch(/not a generated file\. Move it/);
  expect((await types("a.py", "c.py", "-o", "one.ts")).exitCode).toBe(2);
  expect((await types("a.py", "-o", "c.py")).exitCode).toBe(2);
});
