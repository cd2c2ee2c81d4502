import { readFileSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { compareElements } from "../../src/cli/diff/elements.js";
import {
  open,
  PythonObject,
  quantizedTensor,
  randn,
  rawTensor,
  sparseCoo,
  sparseCsr,
  tensor,
  zeros,
} from "../../src/index.js";
import { pathTo } from "../checkpoint/support.js";
import { python } from "../support.js";
import { cli, cliJson, saved } from "./support.js";

async function diff(a, b, ...options) {
  const { exitCode, json } = await cliJson(["diff", a, b, ...options]);
  return { exitCode, ...json, of: Object.fromEntries((json.tensors ?? []).map((each) => [each.name, each])) };
}

/** Each value is the tensor in A and the one in B. */
async function diffPairs(pairs: Record<string, unknown[]>, ...options) {
  const side = (at) => Object.fromEntries(Object.entries(pairs).map(([name, pair]) => [name, pair[at]]));
  return diff(await saved("a.zt", side(0)), await saved("b.zt", side(1)), ...options);
}

const of = (dtype, ...values) => tensor(values, { dtype });
const complex = (...parts) => {
  const result = zeros([parts.length / 2], { dtype: "complex128" });
  result.data.set(parts);
  return result;
};

describe("diff", () => {
  test("finds the same tensors equal in every format, and counts metadata only when asked", async () => {
    const weights = { w: randn([4, 32], { seed: 1 }), b: of("bfloat16", 1, NaN), none: zeros([0]) };
    const a = await saved("a.safetensors", weights, { metadata: { run: "1" } });
    const others = await Promise.all(["zt", "mega", "gguf"].map((extension) => saved(`b.${extension}`, weights)));
    for (const found of await Promise.all(others.map((b) => diff(a, b)))) {
      expect(found).toMatchObject({ exitCode: 0, equal: true, counts: { equal: 3 } });
      expect(found.metadata).toContainEqual({ name: "run", status: "onlyInA", a: "1" });
    }
    expect((await diff(a, others[0], "--metadata")).exitCode).toBe(1);
  });

  test("lists names, shapes, dtypes and values as text, with control codes escaped", async () => {
    const a = await saved("a.zt", { "gone\u001B[2J": zeros([1]), s: zeros([2]), t: zeros([1]), v: tensor([[1, 2]]) });
    const b = await saved("b.zt", { s: zeros([3]), t: of("float16", 0), v: tensor([[1, 2.5]]), fresh: zeros([2]) });
    const [all, some, none, bad] = await Promise.all(
      [[], ["--filter", "t", "--atol", "0"], ["--filter", "typo"], ["--atol", "-1"]].map((options) =>
        cli(["diff", a, b, ...options]),
      ),
    );
    expect(all.stdout.split("\n").slice(3)).toEqual([
      "Tensors",
      "- gone\\u001b[2J  only in A: float32 [1]",
      "~ s              shape [2] → [3]",
      "~ t              float32 → float16, same values",
      "~ v              1 of 2 elements differs, largest 0.5 at [0, 1]",
      "+ fresh          only in B: float32 [2]",
      "",
      "Different. 5 tensors: 3 different, 1 only in A, 1 only in B.",
    ]);
    expect([all, some, none, bad].map(({ exitCode }) => exitCode)).toEqual([1, 0, 2, 2]);
  });

  test("rounds nothing, and follows the rules for NaN, infinities and zeros", async () => {
    const pairs = {
      int64: [of("int64", 2n ** 63n - 1n, 5n), of("int64", 2n ** 63n - 2n, 5n)],
      uint64: [of("uint64", 2n ** 64n - 1n), of("uint64", 2n ** 64n - 2n)],
      signs: [of("uint64", 2n ** 64n - 1n), of("int64", -1n)],
      mixed: [of("int64", 2n ** 53n + 1n, 7n), of("float64", 2 ** 53, 7)],
      same: [tensor([NaN, Infinity, -Infinity, 0]), tensor([NaN, Infinity, -Infinity, -0])],
      nan: [tensor([NaN, 1, 2]), tensor([0, NaN, 2])],
      infinite: [tensor([1, -Infinity]), tensor([Infinity, Infinity])],
      complex: [complex(NaN, 1, 3, 4, Infinity, 0), complex(NaN, 1, 0, 0, Infinity, 0)],
      fp8: [of("float8_e4m3fn", 1, 2), of("bfloat16", 1, 2.5)],
      bool: [of("bool", true, false), of("bool", true, true)],
      scalar: [tensor(1), tensor(3)],
    };
    const [exact, loose] = await Promise.all([diffPairs(pairs), diffPairs(pairs, "--atol", "10", "--rtol", "10")]);
    const figures = exact.tensors.map(({ name, elements }) => [name, [elements.count, elements.largest]]);
    expect(Object.fromEntries(figures)).toEqual({
      int64: [1, 1],
      uint64: [1, 1],
      signs: [1, 2 ** 64],
      mixed: [1, 1],
      same: [0, 0],
      nan: [2, 0],
      infinite: [2, "Infinity"],
      complex: [1, 5],
      fp8: [1, 0.5],
      bool: [1, 1],
      scalar: [1, 2],
    });
    expect(exact.of.nan.elements.nanCount).toBe(2);
    const beyond = loose.tensors.filter(({ status }) => status === "different");
    const counts = Object.fromEntries(beyond.map(({ name, elements }) => [name, elements.count]));
    expect(counts).toEqual({ signs: 1, nan: 2, infinite: 2 });
  });

  test("takes the relative tolerance from B, and includes its bound", async () => {
    const found = await diffPairs(
      { up: [tensor([1]), tensor([2])], down: [tensor([2]), tensor([1])] },
      "--rtol",
      "0.5",
    );
    expect([found.of.up.status, found.of.down.status]).toEqual(["close", "different"]);
  });

  test("finds an element by its index, whatever the strides on each side", async () => {
    const rows = randn([2100, 2100], { seed: 2 });
    const columns = rows.t().contiguous();
    columns.data[1500 * 2100 + 2050] += 8;
    const watcher = { signal: new AbortController().signal, advance: () => {} };
    const counts = await compareElements(rows, columns.t(), { atol: 0, rtol: 0 }, watcher);
    expect(counts).toMatchObject({ count: 1, largestAt: [2050, 1500] });
  });

  test("pairs NumPy's Fortran-order, big-endian array with the only tensor of another file", async () => {
    const path = pathTo("a.npy");
    const write = "import sys, numpy; numpy.save(sys.argv[1], numpy.array([[1, 2, 3], [4, 5, 6]], '>f4', order='F'))";
    await execa(python, ["-c", write, path]);
    const found = await diff(path, await saved("b.npz", { w: tensor([1, 2, 9, 4, 5, 6], { shape: [2, 3] }) }));
    expect(found.tensors).toMatchObject([{ name: "w", elements: { count: 1, largest: 6, largestAt: [0, 2] } }]);
  });

  test("compares a quantized tensor of several regions by its dequantized values", async () => {
    const [matrix, vector] = [[2049, 2048], [2 ** 22 + 96]].map((shape) => zeros(shape).add(0.5));
    matrix.data[2049 * 2048 - 1] = vector.data[2 ** 22 + 70] = 3;
    const quantized = { matrix: matrix.quantize("q4_0"), vector: vector.quantize("q8_0") };
    const floats = { matrix: quantized.matrix.dequantize(), vector: quantized.vector.dequantize() };
    floats.matrix.data[2000 * 2048 + 7] += 2;
    const carried = (first) =>
      quantizedTensor({ dtype: "iq2_xxs", shape: [256], blocks: new Uint8Array(66).fill(first, 0, 1) });
    const a = await saved("a.gguf", { ...quantized, same: carried(1), changed: carried(1), opaque: carried(1) });
    const b = await saved("b.gguf", { ...floats, same: carried(1), changed: carried(2), opaque: zeros([256]) });
    const found = await diff(a, b, "--atol", "0");
    expect(found.of.matrix.elements).toMatchObject({ count: 1, largest: 2, largestAt: [2000, 7] });
    expect(found.of.changed.elements).toEqual({ unit: "bytes", count: 1, total: 66 });
    expect(["vector", "same", "opaque"].map((name) => found.of[name].status)).toEqual(["close", "equal", "unreadable"]);
  });

  test("compares sparse tensors by value without making them dense, and raw ones by bytes", async () => {
    const vast = [10 ** 6, 10 ** 6];
    const coo = (values, rows, columns, shape) => sparseCoo({ values, coords: [rows, columns], shape });
    const raw = (...bytes) =>
      rawTensor({ dtype: "float4_e2m1fn", shape: [4], parts: { data: Uint8Array.from(bytes) } });
    const dense = zeros([2100, 2100], { dtype: "int8" });
    dense.data[2099 * 2100 + 3] = 4;
    const { of: found } = await diffPairs(
      {
        reordered: [coo([1, 2, 3, 0], [9, 0, 9, 4], [5, 1, 5, 4], vast), coo([2, 4], [0, 9], [1, 5], vast)],
        moved: [coo([7], [999_999], [5], vast), coo([1], [0], [5], vast)],
        layouts: [
          sparseCsr({ values: [5], indices: [2], indptr: [0, 0, 1], shape: [2, 3] }),
          coo([5], [1], [2], [2, 3]),
        ],
        dense: [coo([6], [2099], [3], [2100, 2100]), dense],
        rawSame: [raw(1, 2), raw(1, 2)],
        rawChanged: [raw(1, 2), raw(1, 3)],
        rawAndNot: [raw(0, 0), zeros([4])],
      },
      "--atol",
      "1",
    );
    expect(found.reordered.status).toBe("equal");
    expect(found.moved.elements).toMatchObject({ count: 1, total: 1e12, largest: 7, largestAt: [999_999, 5] });
    expect(found.layouts.status).toBe("close");
    expect(found.dense.elements).toMatchObject({ count: 1, largest: 2, largestAt: [2099, 3] });
    expect(found.rawSame.status).toBe("equal");
    expect(found.rawChanged).toMatchObject({ status: "different", elements: { unit: "bytes", count: 1 } });
    expect(found.rawAndNot).toMatchObject({ status: "different", reasons: ["dtype"] });
  });

  test("compares the other values of a nested checkpoint, and a tied tensor under each of its names", async () => {
    const [w, state] = [tensor([1, 2]), new Map([[0, { lr: 0.1, loss: NaN }]])];
    const a = await saved("a.zt", { model: { embed: w, head: w }, state, step: 10, betas: [0.9, 0.99], old: null });
    const b = await saved("b.mega", { model: { embed: w, head: w.clone() }, state, step: 11, betas: [0.9, 0.98] });
    const found = await diff(a, b);
    expect(found).toMatchObject({ exitCode: 1, counts: { equal: 2, onlyInA: 0, onlyInB: 0 } });
    expect(found.values).toEqual([
      { name: "step", status: "different", a: 10, b: 11 },
      { name: "betas", status: "different", a: [0.9, 0.99], b: [0.9, 0.98] },
      { name: "old", status: "onlyInA", a: null },
    ]);
  });

  test("calls an object's attribute what inspect does, and says by how much a scalar differs", async () => {
    const run = (lr, step) => ({
      args: new PythonObject("argparse.Namespace", { args: [], state: { lr } }),
      step: tensor(step),
    });
    const [a, b] = [await saved("a.pt", run(0.1, 10)), await saved("b.pt", run(0.2, 12))];
    const { stdout } = await cli(["diff", a, b, "-f", "args.lr", "-f", "step"]);
    expect(stdout).toMatch(/~ step {2}differs by 2\n[^]*~ args\.lr {2}0\.1 → 0\.2/);
  });

  test("never takes a damaged tensor for an equal one, even in one file, and still compares the rest", async () => {
    const path = await saved("a.zt", { good: tensor([1]), bad: tensor([2]) }, { checksum: true });
    using checkpoint = await open(path);
    const bytes = readFileSync(path);
    bytes[checkpoint.info("bad").offset] ^= 1;
    writeFileSync(path, bytes);
    const [found, missing] = await Promise.all([diff(path, path), diff(path, `${path}.missing`)]);
    expect(found).toMatchObject({ exitCode: 3, equal: false, counts: { equal: 1, unreadable: 1 } });
    expect(found.of.bad.error.code).toBe("ERR_CHECKSUM");
    expect(missing).toMatchObject({ exitCode: 3, error: { code: "ERR_FILE" } });
  });
});
