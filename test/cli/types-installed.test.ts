import { expect, test } from "vitest";
import { project } from "./types-support.js";

const EXIT = "raise SystemExit(9)\n";

test("reads an installed module without running it or its parents, by its stubs and re-exports", async () => {
  const files = {
    "site/lib/__init__.py": EXIT,
    "site/lib/sub/__init__.py": `${EXIT}from lib._core import *\nfrom ._fast import fast\nfrom other import foreign`,
    "site/lib/_core.py": `${EXIT}__all__ = ["a"]\n__all__.append("b")\ndef a(x: Odd): ...\ndef b(): ...\ndef c(): ...`,
    "site/lib/sub/_fast.py": "def fast(x): ...",
    "site/lib/sub/_fast.pyi": "import pathlib\ndef fast(x: pathlib.Path) -> int: ...",
    "site/other.py": "def foreign(): ...",
  };
  const { types, read } = project("installed", files, { PYTHONPATH: "site" });
  expect(await types("lib.sub")).toMatchObject({ exitCode: 0, stdout: "lib.sub.d.ts: written", stderr: "" });
  const text = read("lib.sub.d.ts");
  expect(text).toContain("export interface LibSub ");
  expect(text.match(/(?<=^  )\w+(?=<R)/gm)).toEqual(["a", "b", "fast"]);
  // A worker does not see a stub, so text would not become a Path.
  expect(text).toContain('[x: PythonValue<"Path"> | Handle]');
  expect((await types("lib.sub", "--check")).exitCode).toBe(0);
});

test("prefers a package of stubs, and falls back on the package for what that lacks", async () => {
  const files = {
    "site/lib/__init__.py": "def f(x): ...",
    "site/lib/more.py": "def g(x: bool): ...",
    "site/lib-stubs/__init__.pyi": "from .more import g as g\ndef f(x: str) -> None: ...",
  };
  const { types, read } = project("stubs", files, { PYTHONPATH: "site" });
  await types("lib");
  expect(read("lib.d.ts")).toMatch(/\[x: boolean\].*\[x: string\]/s);
});

test("says why a module cannot be read, and goes on", async () => {
  const { types } = project("absent", {});
  const { exitCode, stdout, stderr } = await types("no_such_module", "json.absent", "sys", "json");
  expect([exitCode, stdout]).toEqual([3, "json.d.ts: written"]);
  expect(stderr).toMatch(/no_such_module: .* no such module.*json\.absent: it has no \.py.*sys: it has no \.py/s);
  expect((await types("no/such-thing")).exitCode).toBe(2);
});

const USES = `
import { kwargs, type PythonValue, type PythonWorker, type Tensor } from "tensorspan";
declare const py: PythonWorker;
declare const x: Tensor<"float32">;

const json = await py.import<import("./json.js").Json>("json");
await json.dumps({ a: 1 }, kwargs({ indent: 2 }));
// @ts-expect-error
await json.dumps();

const pathlib = await py.import<import("./pathlib.js").Pathlib>("pathlib");
(await pathlib.Path("a", "b")) satisfies PythonValue<"Path">;

const linear = await py.import<import("./sklearn.linear_model.js").SklearnLinearModel>("sklearn.linear_model");
const pipeline = await py.import<import("./sklearn.pipeline.js").SklearnPipeline>("sklearn.pipeline");
const model = await linear.LogisticRegression(kwargs({ max_iter: 5 }));
await (await pipeline.make_pipeline(model)).fit(x, ["a", "b"]);
await model.predict(x), await model.coef_, await model.get_params();
// @ts-expect-error
await linear.LogisticRegression(kwargs({ max_itr: 5 }));

const linalg = await py.import<import("./numpy.linalg.js").NumpyLinalg>("numpy.linalg");
(await linalg.inv(x)) satisfies Tensor;
// @ts-expect-error the first overload is for integers, and gives float64
(await linalg.inv(x)) satisfies Tensor<"float64">;

const nn = await py.import<import("./torch.nn.js").TorchNn>("torch.nn");
const F = await py.import<import("./torch.nn.functional.js").TorchNnFunctional>("torch.nn.functional");
const layer = await nn.Linear(2, 1, kwargs({ bias: false }));
(await F.conv2d(await F.relu(await layer(x)), x, kwargs({ stride: [1, 1] }))) satisfies Tensor;
await (await nn.Sequential(layer, await nn.ReLU())).eval(), await layer.state_dict(), await layer.parameters();
(await layer.in_features) satisfies number;
// @ts-expect-error
await layer("x");
// @ts-expect-error
await F.relu(x, kwargs({ in_place: true }));

const pd = await py.import<import("./pandas.js").Pandas>("pandas");
const frame = await pd.DataFrame({ a: [1, 2] });
await (await frame.head(1)).to_csv("a.csv"), await frame.shape, await (await frame.groupby("a")).sum();
await pd.concat([frame, await pd.read_csv("a.csv", kwargs({ sep: ";" }))]);
await pd.merge(frame, frame, kwargs({ on: "a" })), await frame.sort_values("a"), await frame.astype("float32");
// @ts-expect-error
await frame.head("1");
`;

test("real packages' declarations compile, and check calls", { tags: "slow", timeout: 300_000 }, async () => {
  const { types, compile } = project("real", { "use.ts": USES });
  const modules = [...USES.matchAll(/>\("([\w.]+)"\)/g)].map(([, name]) => name);
  expect(await types(...modules)).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await compile()).toBe("");
  expect((await types("--check", "sklearn.linear_model", "torch.nn.functional")).exitCode).toBe(0);
});
