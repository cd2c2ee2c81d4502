import { readFileSync, writeFileSync } from "node:fs";
import stringWidth from "string-width";
import { expect, test } from "vitest";
import { float, PythonObject, randn, save, tensor, tuple, zeros } from "../../src/index.js";
import { pathTo } from "../checkpoint/support.js";
import { cli, cliJson } from "./support.js";

async function training() {
  const embedding = zeros([100, 8], { dtype: "bfloat16" });
  const model = { "embed.weight": embedding };
  for (const layer of [0, 1, 10, 2, 3, 4, 5, 6, 7, 8, 9]) {
    model[`layers.${layer}.mlp.weight`] = zeros([layer === 4 ? 16 : 8, 8]);
    model[`layers.${layer}.mlp.bias`] = zeros([8]);
  }
  model["head.weight"] = embedding;
  const config = new PythonObject("argparse.Namespace", {
    args: [],
    state: { lr: 0.001, betas: tuple(0.9, float(1)) },
  });
  const path = pathTo("run.zt");
  await save(path, { model, epoch: 3, config }, { metadata: { author: "模型の作者" } });
  return path;
}

test("shows a tree with like layers folded, the other values, and totals that count a tie once", async () => {
  const { stdout, exitCode } = await cli(["inspect", await training()]);
  expect(exitCode).toBe(0);
  expect(stdout.split("\n").slice(1).join("\n")).toMatchInlineSnapshot(`
    "
    Metadata
      author  "模型の作者"

    model                                     4.91 KiB
    ├─ embed.weight       bfloat16  [100, 8]  1.56 KiB
    ├─ layers                                 3.34 KiB
    │  ├─ [0-3,5-10] ×10                      2.81 KiB
    │  │  └─ mlp                                 288 B
    │  │     ├─ weight    float32   [8, 8]       256 B
    │  │     └─ bias      float32   [8]           32 B
    │  └─ 4.mlp                                  544 B
    │     ├─ weight       float32   [16, 8]      512 B
    │     └─ bias         float32   [8]           32 B
    └─ head.weight        bfloat16  [100, 8]  1.56 KiB  = model.embed.weight
    epoch                 3
    config                argparse.Namespace
    ├─ lr                 0.001
    └─ betas              (0.9, 1.0)

    Total: 23 tensors, 1,656 parameters, 4.91 KiB
      float32   22 tensors  856 parameters  3.34 KiB
      bfloat16   1 tensor   800 parameters  1.56 KiB
    Not counted again: 1 tied name."
  `);
});

test("lists every layer with --all, and what a filter matches by its full name with --flat", async () => {
  const path = await training();
  const [all, flat, { json }, none] = await Promise.all([
    cli(["inspect", path, "--all"]),
    cli(["inspect", path, "--flat", "-f", "layers.1", "-f", "*.lr"]),
    cliJson(["inspect", path, "-f", "head"]),
    cli(["inspect", path, "-f", "lay"]),
  ]);
  expect(all.stdout.match(/\d+(?=\.mlp)/g)).toEqual(Array.from({ length: 11 }, (_, at) => `${at}`));
  expect(flat.stdout.match(/^(model|config)\S+/gm)).toEqual([
    "model.layers.1.mlp.weight",
    "model.layers.1.mlp.bias",
    "config.lr",
  ]);
  expect(json.tensors).toMatchObject([{ name: "model.head.weight", tiedTo: "model.embed.weight", bytes: 1600 }]);
  expect(json.totals).toMatchObject({ tensors: 1, parameters: 800 });
  expect(none).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('Nothing matches "lay"') });
});

test("only counts the empty private attributes of a pickled module, unless told to show everything", async () => {
  const state = { _parameters: { weight: zeros([2]), bias: null }, _hooks: {}, _names: new Set(), _mode: null, _n: 0 };
  const path = pathTo("module.pt");
  await save(path, new PythonObject("torch.nn.Linear", { args: [], state: { ...state, extra: {} } }), {
    objects: "keep",
  });
  const [{ stdout }, all] = await Promise.all([cli(["inspect", path]), cli(["inspect", path, "--all"])]);
  expect(stdout.match(/\b(_[a-z]+|bias|extra)\b/g)).toEqual(["_parameters", "bias", "_n", "extra"]);
  expect(stdout).toContain("3 empty private attributes");
  expect(all.stdout).toMatch(/_hooks.*\n_names.*\n_mode/);
});

test.each([30, 50, 80])("keeps within %i columns, and cuts no name", async (columns) => {
  const path = pathTo("wide.zt");
  const value = {
    a: { 重みの名前がとても長い: randn([64, 64]), [`${"x".repeat(90)}end`]: randn([3]), note: "語".repeat(99) },
  };
  await save(path, value);
  const { stdout } = await cli(["inspect", path, "--stats"], { env: { COLUMNS: `${columns}` } });
  expect(stdout.split("\n").filter((line) => stringWidth(line) > columns)).toEqual([]);
  expect(stdout.replace(/[\s│]/g, "")).toContain(`${"x".repeat(90)}end`);
});

test("summarises a vocabulary, unless told to show everything", async () => {
  const path = pathTo("vocabulary.gguf");
  await save(path, {}, { metadata: { tokens: Array.from({ length: 250_000 }, (_, at) => `t${at}`) } });
  const [short, all] = await Promise.all([cli(["inspect", path]), cli(["inspect", path, "--all"])]);
  expect(short.stdout).toMatch(/tokens +\["t0", "t1", .{0,100}… 250,000 items\n/);
  expect(all.stdout.endsWith('"t249999"]\n\nTotal: 0 tensors')).toBe(true);
});

test("writes valid JSON for what JSON lacks", async () => {
  const path = pathTo("odd.zt");
  const odd = {
    nan: NaN,
    low: -Infinity,
    big: 2n ** 64n + 1n,
    bytes: Buffer.from("hi"),
    map: new Map([[1, new Set([2])]]),
  };
  await save(path, { ["__proto__"]: tensor([1]), odd }, { metadata: { ["__proto__"]: "kept" } });
  const { json, stdout } = await cliJson(["inspect", path]);
  expect(Object.entries(json.metadata)).toEqual([["__proto__", "kept"]]);
  expect(Object.entries(json.structure)).toEqual([
    ["__proto__", { tensor: "__proto__" }],
    ["odd", { nan: "NaN", low: "-Infinity", big: 2 ** 64, bytes: { bytes: "aGk=" }, map: [[1, [2]]] }],
  ]);
  expect(stdout).toContain("18446744073709551617");
});

test("lists a tensor that cannot be read with the reason, and verify says that it was not checked", async () => {
  const path = pathTo("future.gguf");
  await save(path, { future: zeros([32]), known: tensor([1, 2]) });
  const bytes = readFileSync(path);
  // After the name come the rank, one dim and the type.
  bytes.writeUInt32LE(999, bytes.indexOf("future") + 6 + 4 + 8);
  writeFileSync(path, bytes);
  const [{ stdout, exitCode }, { json }] = await Promise.all([cli(["inspect", path, "-s"]), cliJson(["verify", path])]);
  expect(exitCode).toBe(0);
  expect(stdout).toMatch(/^known .* 1 +2 +1\.5 /m);
  expect(stdout).toMatch(/1 tensor cannot be read:\n {2}future: .*999/);
  expect(json.files).toMatchObject([{ status: "ok", unchecked: 1, unreadable: [{ name: "future" }] }]);
});
