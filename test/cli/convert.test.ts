import { mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { beforeEach, describe, expect, it } from "vitest";
import { matcher } from "../../src/cli/pattern.js";
import { convert, load, open, PythonObject, tensor } from "../../src/index.js";
import { pathTo, writeByHand } from "../checkpoint/support.js";
import { python, root } from "../support.js";
import { cli, cliJson, saved } from "./support.js";

const MIB = 2 ** 20;
const oracle = (...args) => execa(python, [`${root}test/cli/convert_oracle.py`, ...args]);
const noted = (report, code) => report.notes.filter((note) => note.code === code).flatMap((note) => note.names);

function newFolder() {
  const folder = pathTo("folder");
  mkdirSync(folder);
  return folder;
}

/** Float32 matrices of zeros, in a file that takes no room. */
function hollowFloats(count, size) {
  const path = pathTo("hollow.safetensors");
  const entry = (at) => ({ dtype: "F32", shape: [size / 4096, 1024], data_offsets: [at * size, (at + 1) * size] });
  writeByHand(
    path,
    Object.fromEntries(Array.from({ length: count }, (_, at) => [`w${at}`, entry(at)])),
    count * size,
    [],
  );
  return path;
}

describe("tensorspan convert", () => {
  let small;
  beforeEach(async () => {
    small = await saved("small.safetensors", { b: tensor([1, 2]), a: tensor([3, 4]) }, { metadata: { by: "me" } });
  });

  it("writes what each format's own library reads, from every format", { tags: "slow", timeout: 120_000 }, async () => {
    const cwd = newFolder();
    // The library makes the sources, waits for a line, and checks the results: one import of PyTorch serves both.
    const checker = oracle(cwd);
    await Promise.race([checker, new Promise((resolve) => checker.stdout.once("data", resolve))]);
    const run = async (...args) => {
      const { json } = await cliJson(["convert", ...args], { cwd });
      expect(json.error).toBeUndefined();
      return json;
    };
    try {
      for (const extension of ["zt", "mega"]) await convert(`${cwd}/in.safetensors`, `${cwd}/in.${extension}`);
      const extensions = ["safetensors", "gguf", "pt", "npz", "npy", "zt", "mega"];
      for (const from of extensions) {
        for (const to of extensions) {
          const include = to === "npy" && from !== "npy" ? "weight" : undefined;
          const target = `${cwd}/${from}-to.${to}`;
          await convert(`${cwd}/in.${from}`, target, { include, strict: false, sync: false });
          // These two are compared with their libraries in python/tests/formats.
          if (to === "zt" || to === "mega") await convert(target, `${target}.safetensors`, { sync: false });
        }
      }
      const [training, quantized] = await Promise.all([
        run("training.pt", "training.safetensors", "--exclude", "optimizer", "--cast", "bfloat16"),
        run("in.gguf", "q8.gguf", "--quantize", "q8_0"),
      ]);
      expect(training).toMatchObject({ format: "safetensors", tensors: 3, cast: 2, excluded: 1 });
      const state = await load(`${cwd}/training.safetensors`);
      expect(Object.keys(state)).toEqual(["model", "epoch"]);
      expect(state.model.tied).toBe(state.model.weight);
      expect(quantized.quantized).toBe(1);
      expect(noted(quantized, "not-quantized")).toEqual(["bias", "odd"]);
      expect(await run("q8.gguf", "back.gguf", "--dequantize")).toMatchObject({ dequantized: 1 });
    } catch (error) {
      checker.kill();
      await checker.catch(() => {});
      throw error;
    }
    checker.stdin.end("\n");
    expect((await checker).stdout).toContain("checked 49");
  });

  it("lists every tensor that the target cannot hold, with the flag that helps, and writes nothing", async () => {
    const source = await saved("mixed.zt", {
      "mask\u001B[2J": tensor([1], { dtype: "bool" }),
      scale: tensor([1], { dtype: "float8_e5m2" }),
      blocks: tensor(new Float32Array(32), { shape: [1, 32] }).quantize("q8_0"),
    });
    const cwd = newFolder();
    const [gguf, mega] = await Promise.all(["x.gguf", "x.mega"].map((to) => cli(["convert", source, to], { cwd })));
    expect([gguf.exitCode, mega.exitCode]).toEqual([3, 3]);
    expect(gguf.stderr).toMatch(/2 tensors to gguf:\n {2}"mask.*"bool"\.\n {2}"scale".*--dtype.*\n.*--exclude/);
    expect(gguf.stderr).not.toContain("\u001B");
    expect(mega.stderr).toMatch(/"blocks".*--dequantize/);
    expect(readdirSync(cwd)).toEqual([]);
  });

  it("replaces a file, an index, shards or the source only with --force", async () => {
    for (const name of ["m.safetensors", "m.safetensors.index.json", "m-00002-of-00009.safetensors"]) {
      const folder = newFolder();
      writeFileSync(`${folder}/${name}`, "old");
      await expect(convert(small, `${folder}/m.safetensors`, { overwrite: false })).rejects.toMatchObject({
        code: "ERR_FILE",
      });
      expect(readdirSync(folder)).toEqual([name]);
    }
    const path = await saved("own.safetensors", { w: tensor([1]) });
    const before = readFileSync(path);
    const refused = await cli(["convert", path, path, "--dtype", "float16"]);
    expect([refused.exitCode, readFileSync(path)]).toEqual([3, before]);
    expect(refused.stderr).toContain("--force");
    expect((await cli(["convert", path, path, "--dtype", "float16", "-f"])).stdout).toContain("1 cast");
    expect((await load(path)).w.dtype).toBe("float16");
  });

  it("copies the configuration from folder to folder, and names what stays behind", async () => {
    const [from, to] = [newFolder(), `${pathTo("sharded")}/`];
    await convert(small, from);
    for (const name of ["config.json", "model.onnx"]) writeFileSync(`${from}/${name}`, name);
    const { json } = await cliJson(["convert", from, to, "--max-shard-size", "8", "--metadata", "format=pt"]);
    expect([noted(json, "copied"), noted(json, "files")]).toEqual([["config.json"], ["model.onnx"]]);
    expect(readdirSync(to)).toHaveLength(4);
    expect(readFileSync(`${to}config.json`, "utf8")).toBe("config.json");
    using checkpoint = await open(to);
    expect([checkpoint.names, checkpoint.metadata]).toEqual([["b", "a"], { by: "me", format: "pt" }]);
  });

  it("converts each model of a pipeline", async () => {
    const [from, to] = [newFolder(), `${pathTo("pipeline")}/`];
    await convert(small, `${from}/unet/`);
    writeFileSync(`${from}/model_index.json`, '{"unet": ["diffusers", "UNet2DModel"]}');
    const { json } = await cliJson(["convert", from, to, "--dtype", "float16"]);
    expect(noted(json, "copied")).toEqual(["model_index.json"]);
    expect((await load(`${to}unet`)).a.dtype).toBe("float16");
  });

  it("takes a root, renames and unties", async () => {
    const shared = tensor([1]);
    const source = await saved("run.mega", { state_dict: { "model.a": shared, "model.b": shared }, epoch: 3 });
    const target = pathTo("model.safetensors");
    const flags = ["--root", "state_dict", "--rename", "model.=", "--rename", "model.b=c"];
    expect((await cliJson(["convert", source, target, ...flags, "--untie"])).json.tensors).toBe(2);
    expect(Object.keys(await load(target))).toEqual(["a", "c"]);
    const { exitCode, stderr } = await cli(["convert", source, pathTo("x.zt"), ...flags, "--rename", "model.a=c"]);
    expect(exitCode).toBe(2);
    expect(stderr).toContain('--rename would give both "model.a" and "model.b" the name "c"');
  });

  it("takes a pattern that matches nothing for wrong usage", async () => {
    const { exitCode, stderr } = await cli(["convert", small, pathTo("x.zt"), "--include", "a", "--exclude", "c"]);
    expect(exitCode).toBe(2);
    expect(stderr).toContain('"c" matches no tensor');
  });

  it("leaves nothing after Ctrl-C", async () => {
    const cwd = newFolder();
    const child = cli(["convert", hollowFloats(256, 64 * MIB), "out/", "--format", "gguf", "--quantize", "q2_k"], {
      cwd,
    });
    const isWriting = () => {
      try {
        return readdirSync(`/proc/${child.pid}/fd`).some((fd) =>
          readlinkSync(`/proc/${child.pid}/fd/${fd}`).startsWith(`${cwd}/`),
        );
      } catch {
        return false;
      }
    };
    while (child.exitCode === null && !isWriting()) await sleep(5);
    child.kill("SIGINT");
    expect((await child).exitCode).toBe(130);
    expect(readdirSync(cwd)).toEqual([]);
  });

  it("casts within 256 MiB beyond the largest tensor", { tags: "slow", timeout: 60_000 }, async () => {
    const report = 'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';
    const env = { NODE_OPTIONS: `--import=${encodeURI(report)}` };
    const args = ["convert", hollowFloats(2, 512 * MIB), pathTo("x.zt"), "--dtype", "bfloat16", "--compress"];
    const { exitCode, stderr } = await cli(args, { env });
    expect({ exitCode, stderr }).toMatchObject({ exitCode: 0 });
    // A tensor and its cast would take 768 MiB together.
    expect(Number(stderr) / 1024).toBeGreaterThan(256);
    expect(Number(stderr) / 1024).toBeLessThan(512 + 256);
  });
});

describe("convert", () => {
  it("refuses a value that would overflow, or names its tensor", async () => {
    const source = await saved("big.zt", { fine: tensor([65519, -Infinity, NaN]), large: tensor([1, -65520]) });
    const target = pathTo("half.safetensors");
    await expect(convert(source, target, { dtype: "float16" })).rejects.toThrow(/"large".*-65520.*float16/);
    const report = await convert(source, target, { dtype: "float16", allowOverflow: true });
    expect(noted(report, "overflow")).toEqual(["large"]);
    const { fine, large } = await load(target);
    expect([...fine.toArray(), ...large.toArray()]).toEqual([65504, -Infinity, NaN, 1, -Infinity]);
  });

  it("prunes what the patterns empty, and keeps positions and a tie's other name", async () => {
    const shared = tensor([1]);
    const source = await saved("nested.mega", {
      first: { w: shared, lr: 1 },
      second: { w: shared, lr: 2 },
      list: [tensor([2]), tensor([3])],
      empty: {},
    });
    await convert(source, source, { exclude: ["first", "list.0"] });
    const { second, list, ...rest } = await load(source);
    expect([second.w.item(), second.lr, list[0], list[1].item(), rest]).toEqual([1, 2, null, 3, { empty: {} }]);
  });

  it("renames by an object, a Map, regular expressions or a function", async () => {
    const source = await saved("run.mega", { sd: { "m.a.0": tensor([1]), "m.b.1": tensor([2]), x: tensor([3]) } });
    const target = pathTo("renamed.safetensors");
    const names = async (rename) => {
      await convert(source, target, { root: "sd", exclude: "x", rename, sync: false });
      return Object.keys(await load(target));
    };
    expect(await names({ "m.": "" })).toEqual(["a.0", "b.1"]);
    expect(await names(new Map([["m.a", "c"]]))).toEqual(["c.0", "m.b.1"]);
    expect(
      await names([
        [/m\.(\w)\./y, "$1_"],
        ["b_1", "last"],
      ]),
    ).toEqual(["a_0", "last"]);
    expect(await names((name) => ({ "m.b.1": "c" })[name])).toEqual(["m.a.0", "c"]);
    for (const rename of ["m=", { m: 1 }, [[/x/, ""]], () => "same", async (name) => name, new Set(["m"])]) {
      await expect(names(rename)).rejects.toMatchObject({ code: "ERR_INVALID_ARGUMENT" });
    }
    const failure = new Error("mine");
    await expect(
      names(() => {
        throw failure;
      }),
    ).rejects.toBe(failure);
  });

  it("selects what inspect's filter does", async () => {
    const names = ["a.1.w", "a.10.w", "a/1", "é.w", "a.1w", "[x]", "w"];
    const source = await saved("names.mega", Object.fromEntries(names.map((name) => [name, tensor([1])])));
    const target = pathTo("some.mega");
    for (const include of ["a.1", "1", "w", "*w", "?.w", "a.*.w", "a?1*", "[x]", "*", "*.*w"]) {
      await convert(source, target, { include, sync: false });
      expect([include, Object.keys(await load(target))]).toEqual([include, names.filter(matcher([include]))]);
    }
  });

  it("names the classes whose objects torch.load will see as dicts", async () => {
    const source = await saved("objects.zt", {
      config: new PythonObject("my.Config", { args: [], state: { lr: 0.1 } }),
      device: new PythonObject("torch.device", { args: ["cpu"] }),
    });
    expect(noted(await convert(source, pathTo("objects.pt"), { objects: "data" }), "objects")).toEqual(["my.Config"]);
  });

  it("drops metadata only when it is not strict, and notes what is kept differently", async () => {
    const source = await saved("noted.mega", { b: tensor([1]), a: tensor([2]) }, { metadata: { step: 3 } });
    const codes = async (name, options = {}) =>
      (await convert(source, pathTo(name), options)).notes.map((note) => note.code);
    expect(await codes("x.zt")).toEqual(["order"]);
    expect(await codes("x.safetensors")).toEqual(["checksums", "metadata"]);
    expect(await codes("x.mega")).toEqual([]);
    await expect(codes("x.npy", { include: "a" })).rejects.toThrow(/metadata/);
    expect(await codes("x.npy", { include: "a", strict: false })).toContain("metadata");
  });
});
