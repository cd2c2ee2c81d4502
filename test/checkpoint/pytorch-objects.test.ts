import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { convert, float, load, PythonObject, PythonValue, save, scope } from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { cli, cliJson } from "../cli/support.js";
import { expectRejection, pathTo } from "./support.js";

describe("the objects of a PyTorch file", { tags: ["slow"] }, () => {
  const w = useWorker(fileURLToPath(new URL("../../python/tests/formats/pytorch_objects.py", import.meta.url)));
  let folder;
  const made = (name) => join(folder, name);
  beforeAll(() => w.lib.write_samples((folder = mkdtempSync(join(tmpdir(), "tensorspan-objects-")))), 120_000);
  afterAll(() => rmSync(folder, { recursive: true }));

  const assertCopy = (...args) => w.lib.check_copy(...args);
  const changes = async (a, b) => (await cliJson(["diff", a, b])).json.values.map(({ name }) => name);

  test.each(["safe.pt", "standard.pt", "flat.pt"])("come back from %s as themselves", async (name) => {
    const [path, isSafe] = [pathTo("a.ckpt"), name !== "standard.pt"];
    const state: any = await load(made(name));
    await save(path, state);
    await assertCopy(path, made(name), isSafe);
    if (name === "flat.pt") return;
    state.epoch = 2;
    const between = pathTo("b.safetensors");
    await save(between, state);
    await save(path, await load(between));
    await assertCopy(path, made(name), isSafe, { epoch: 2 });
  });

  test.each(["safe.pt", "standard.pt"])("of %s are not lost in a worker", async (name) => {
    const [path, state] = [pathTo("a.pt"), await load(made(name))];
    await w.lib.save_in_worker(state, path);
    await assertCopy(path, made(name), name === "safe.pt");
    await save(path, await w.lib.echo(state));
    await assertCopy(path, made(name), name === "safe.pt");
  });

  test("load as plain values, and reach a worker as what they were", async () => {
    const { history, counts }: any = await load(made("standard.pt"));
    expect([history, [...counts]]).toStrictEqual([{ loss: [1, Math.fround(0.1)] }, [[3, 1]]]);
    expect(await w.py.repr(history)).toBe("defaultdict(<class 'list'>, {'loss': [np.float64(1.0), np.float32(0.1)]})");
  });

  test("keep their classes when a worker has returned them", async () => {
    const path = pathTo("a.pt");
    const state = await w.py.call("torch:load", [made("flat.pt")]);
    await save(path, state);
    await assertCopy(path, made("flat.pt"), true);
  });

  test("may be dates, paths and namespaces that a worker has returned", async () => {
    const [path, between] = [pathTo("a.pt"), pathTo("a.safetensors")];
    const state = await w.py.value(await w.lib.values_with_a_text());
    expect(state.args.lr).toBe(1);
    await w.lib.check_values_with_a_text(state);
    await save(path, state);
    await w.lib.check_values_with_a_text(path);
    await save(between, state);
    await convert(between, path);
    await w.lib.check_values_with_a_text(path);
  });

  test("may be a new Date or PythonValue, unless Python could not read that", async () => {
    const path = pathTo("a.pt");
    await save(path, [new Date("2024-02-29T23:59:58.007+01:00"), new PythonValue("timedelta", "-P1WT0.5S")]);
    expect(await w.py.eval`list(map(str, __import__("torch").load(${path}, weights_only=False)))`).toEqual([
      "2024-02-29 22:59:58.007000+00:00",
      "-8 days, 23:59:59.500000",
    ]);
    const texts = { date: "2023-02-29", time: "24:00", timedelta: "P1000000000D", Decimal: "1,5", UUID: "1" };
    const unreadable = Object.entries(texts).map(([type, text]) => new PythonValue(type as any, text));
    const ticks = await w.py.eval`__import__("numpy").timedelta64(1, "ns")`;
    for (const at of [...unreadable, new Date(Number.NaN), new Date(8e15), ticks]) {
      await expectRejection(save(path, { at }), "ERR_VALUE", "Cannot save value.at: ");
    }
  });

  test("give a scope each view of a tensor that is both a Parameter and its data", async () => {
    let state;
    await scope(async () => void (state = await load(made("safe.pt"))));
    expect([state.model["0.weight"].isDisposed, state.parameters[0].isDisposed]).toEqual([true, true]);
  });

  test("of other classes are refused until the caller chooses", async () => {
    const [path, state] = [pathTo("a.pt"), await load(made("module.pt"))];
    await expectRejection(save(path, state), "ERR_UNSUPPORTED", /"model" needs ".*Model".*objects: "keep".*"data"/);
    await save(path, state, { objects: "keep" });
    await w.lib.check_model(path, made("module.pt"));
    const refused = await cli(["convert", made("module.pt"), path, "--force"]);
    expect(refused.stderr).toMatch(/--objects:\s+"keep"/);
    await cli(["convert", made("module.pt"), path, "--force", "--objects", "keep"]);
    await w.lib.check_model(path, made("module.pt"));
  });

  test("that are shared are one object at all their places, in a worker too", async () => {
    const [path, state] = [pathTo("a.pt"), await load<any>(made("omega.ckpt"))];
    expect(state.groups.g7.state._content.o3.state._val).toBe(3);
    expect(state.groups.g7.state._parent === state.config).toBe(true);
    expect(state.config.state._content.g7 === state.groups.g7).toBe(true);
    delete state.groups.g0;
    await save(path, state, { objects: "keep" });
    await w.lib.check_config(path);
    await save(path, await w.lib.echo(state), { objects: "keep" });
    await w.lib.check_config(path);
    expect(await w.py.eval`(s := ${state})["groups"]["g7"].state["_parent"] is s["config"]`).toBe(true);
  });

  test("that are shared are shown and compared once", async () => {
    const { json, stdout } = await cliJson(["inspect", made("omega.ckpt")]);
    expect(json.structure.config).toEqual({ sameAs: "groups.g0._parent" });
    expect(stdout.length).toBeLessThan(5_000_000);
    expect((await cli(["inspect", made("omega.ckpt")])).exitCode).toBe(0);
    const [path, state] = [pathTo("a.safetensors"), await load<any>(made("omega.ckpt"))];
    await convert(made("omega.ckpt"), path);
    expect(await changes(made("omega.ckpt"), path)).toEqual([]);
    state.groups.g0.state._content.o3.state._val = 4;
    await save(path, state);
    expect(await changes(made("omega.ckpt"), path)).toEqual(["groups.g0._content.o3._val"]);
    state.groups.g0.state._content.o3.state._val = 3;
    state.groups.g29.state._content.added = { parent: state.config };
    await save(path, state);
    expect(await changes(made("omega.ckpt"), path)).toEqual([
      "groups.g29",
      "config",
      "groups.g0._parent._content.g29._content.added.parent",
    ]);
    const whole = inspect(state.config, { depth: null, breakLength: Infinity });
    expect(whole.match(/key: 'g7'/g)).toHaveLength(1);
  });

  test("are seen by diff when they change class", async () => {
    const [path, state] = [pathTo("a.pt"), await load<any>(made("safe.pt"))];
    await save(path, state);
    expect(await changes(made("safe.pt"), path)).toEqual([]);
    await save(path, {
      ...state,
      model: { ...state.model },
      milestones: new Map(state.milestones),
      leaf: state.leaf.clone(),
    });
    expect(await changes(made("safe.pt"), path)).toEqual([
      "model.__class__",
      "model._metadata",
      "leaf.__class__",
      "milestones.__class__",
    ]);

    const [kept, record] = [pathTo("b.pt"), { config: new PythonObject("my.Config", { args: [], state: { a: 1 } }) }];
    await save(kept, record, { objects: "keep" });
    await save(path, record, { objects: "data" });
    const { json, exitCode } = await cliJson(["diff", kept, path]);
    expect([exitCode, json.values]).toEqual([
      1,
      [{ name: "config.__class__", status: "different", a: "my.Config", b: "dict" }],
    ]);

    const flat = pathTo("a.safetensors");
    await convert(made("flat.pt"), flat);
    expect((await cli(["diff", made("flat.pt"), flat])).exitCode).toBe(0);
    await convert(flat, path);
    expect(await changes(made("flat.pt"), path)).toEqual(["__class__", "_metadata"]);
  });
});

test("an edit beside a record's state is refused, not dropped", async () => {
  const args = Object.assign(new PythonObject("argparse.Namespace", { args: [], state: { lr: 0.1 } }), { lr: 0.5 });
  await expect(save(pathTo("a.pt"), { args })).rejects.toThrow(/args\.lr.*belongs in its field state/);
});

test("diff sees a float that has become an integer", async () => {
  const [a, b] = [pathTo("a.pt"), pathTo("b.pt")];
  await save(a, { scale: float(1), betas: [0.5, float(1)], same: float(2) }, { sync: false });
  await save(b, { scale: 1, betas: [0.5, 1], same: float(2) }, { sync: false });
  expect((await cliJson(["diff", a, b])).json.values).toEqual(
    ["scale", "betas.1"].map((name) => ({ name: `${name}.__class__`, status: "different", a: "float", b: "int" })),
  );
});
