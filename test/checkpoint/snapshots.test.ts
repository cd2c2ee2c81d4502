import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { dispose, load, ones, open, save, scope, sparseCoo, spawn, stats } from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually } from "../process/support.js";
import { descriptorsOf, expectRejection, hollowFile, pathTo } from "./support.js";

const module = fileURLToPath(new URL("snapshots.py", import.meta.url));
const w = useWorker(module);
const other = useWorker(module);
const SIZE = 2 ** 20;
const CHANGED = "changed while it was being read";

const FILES: [string, object][] = [
  ["a.safetensors", {}],
  ["a.safetensors", { maxShardSize: 1024 }],
  ["a.zt", {}],
  ["a.zt", { compress: true }],
  ["a.mega", {}],
  ["a.gguf", {}],
  ["a.pt", {}],
  ["a.npz", {}],
  ["a.npz", { compress: true }],
];

async function saved(name = "a.safetensors", options = {}, value = 1) {
  const path = pathTo(name);
  const state = { large: ones([SIZE]).mul(value), small: ones([4]).mul(value) };
  await save(path, state, { sync: false, ...options });
  dispose(state);
  return path;
}

function eachFileBeside(path, change) {
  for (const name of fs.readdirSync(dirname(path))) change(join(dirname(path), name));
}

const overwrite = (path) => fs.writeFileSync(path, Buffer.alloc(fs.statSync(path).size, 7), { flag: "r+" });
const truncate = (path) => fs.truncateSync(path, 0);

describe.each(FILES)("%s with %j", (name, options) => {
  test("gives tensors that keep their values when it is overwritten or truncated", async () => {
    const path = await saved(name, options);
    const { large, small } = await load(path);
    expect(descriptorsOf(dirname(path))).toBe(0);
    for (const change of [overwrite, truncate]) {
      eachFileBeside(path, change);
      expect([large.sum().item(), small.toArray()]).toEqual([SIZE, [1, 1, 1, 1]]);
      expect([await w.lib.total(large), await w.lib.total(small)]).toEqual([SIZE, 4]);
    }
    expect([large.isShared, small.isShared]).toEqual([false, false]);
  });

  test.each([overwrite, truncate])("is refused as changed after %o", async (change) => {
    const path = await saved(name, options);
    using checkpoint = await open(path);
    eachFileBeside(path, change);
    await expectRejection(checkpoint.get("large"), "ERR_FORMAT", CHANGED);
    await expectRejection(checkpoint.get("small", { mmap: true }), "ERR_FORMAT", CHANGED);
    await expectRejection(checkpoint.verify(), "ERR_FORMAT", CHANGED);
  });
});

test("sparse and quantized tensors keep their values when their file is truncated", async () => {
  const path = pathTo("a.zt");
  const quantized = ones([2, 32]).quantize("q8_0");
  await save(path, { quantized, sparse: sparseCoo({ values: [5], coords: [[1]], shape: [2] }) });
  const state = await load<any>(path);
  truncate(path);
  expect(state.quantized.dequantize().toArray()).toEqual(quantized.dequantize().toArray());
  expect([state.sparse.toDense().toArray(), state.sparse.coords.isShared]).toEqual([[0, 5], false]);
});

test.each([
  ["replaced", (path) => save(path, { large: ones([1]) })],
  ["removed", (path) => fs.rmSync(path)],
  ["renamed", (path) => fs.renameSync(path, `${path}.old`)],
  ["linked", (path) => fs.linkSync(path, `${path}.twin`)],
  ["made read-only", (path) => fs.chmodSync(path, 0o400)],
])("a file that was %s has not changed", async (_, change) => {
  const path = await saved();
  using checkpoint = await open(path);
  await Promise.resolve(change(path));
  expect((await checkpoint.get("large")).sum().item()).toBe(SIZE);
});

test("a write is noticed when its author puts the modification time back", async () => {
  const path = await saved();
  fs.utimesSync(path, 1, 1);
  using checkpoint = await open(path);
  await eventually(async () => {
    overwrite(path);
    fs.utimesSync(path, 1, 1);
    await expectRejection(checkpoint.get("large"), "ERR_FORMAT", CHANGED);
  });
});

test("workers read one copy", async () => {
  const path = pathTo("a.safetensors");
  await save(path, { x: ones([8 * SIZE]) }, { sync: false });
  using x = (await load(path)).x;
  for (const { lib, py } of [w, other]) {
    // A worker's first tensor makes it import its array library.
    await lib.total(new Float32Array(1));
    const before = [await lib.private_bytes(), stats().copiedBytes, (await py.stats()).copiedBytes];
    await lib.keep(x);
    expect((await lib.kept_totals()).at(-1)).toBe(8 * SIZE);
    expect((await lib.private_bytes()) - before[0]).toBeLessThan(x.byteLength / 4);
    expect([stats().copiedBytes, (await py.stats()).copiedBytes]).toEqual(before.slice(1));
  }
});

test("a write in Node reaches no worker, and leaves no trace in the pages that the next load reuses", async () => {
  await using py = await spawn();
  const lib = await py.import<any>(module);
  const { large, small } = await load(await saved());
  await lib.keep(large);
  await lib.keep(small);
  large.data.fill(2);
  small.data.fill(2);
  expect([await lib.kept_totals(), await lib.total(large)]).toEqual([[SIZE, 4], 2 * SIZE]);
  const next = await saved("b.safetensors", {}, 3);
  for (let turn = 0; turn < 3; turn++) {
    const state = await load(next);
    expect([await lib.total(state.large), await lib.total(state.small)]).toEqual([3 * SIZE, 12]);
    state.large.data.fill(4);
    dispose(state);
  }
  expect(await lib.kept_totals()).toEqual([SIZE, 4]);
});

/** Has a worker fork a child that keeps `x`, and ends the worker. The result asks the child for the total of `x`. */
async function leaveWithForkedChild(x) {
  const question = pathTo("question");
  const answer = `${question}.answer`;
  execFileSync("mkfifo", [question]);
  const py = await spawn({ stdout: "ignore", stderr: "ignore" });
  await py.call(`${module}:keep_in_child`, [x, question, answer]);
  await py.close();
  return () => {
    fs.writeFileSync(question, "");
    return eventually(() => {
      const total = fs.readFileSync(answer, "utf8");
      expect(total).not.toBe("");
      return total;
    });
  };
}

describe.each([
  ["loaded", async (value) => load<any>(await saved("a.safetensors", {}, value))],
  ["shared", async (value) => ({ large: scope(() => ones([SIZE]).mul(value)) })],
])("a %s tensor in the forked child of a worker that has ended", (_, make) => {
  async function leaveAndReuse() {
    const state = await make(2);
    const ask = await leaveWithForkedChild(state.large);
    dispose(state);
    const later = [await make(3), await make(3), await make(3)];
    onTestFinished(() => dispose(later));
    const held = stats().liveBytes;
    expect(await ask()).toBe(`${2 * SIZE}.0`);
    return held;
  }

  test.runIf(features.rangeLocks)("keeps its values, and is freed when the child ends", async () => {
    const held = await leaveAndReuse();
    await eventually(() => expect(stats().liveBytes).toBeLessThanOrEqual(held - 4 * SIZE), 5000);
  });

  test.skipIf(features.rangeLocks)("keeps its values on a system without range locks", leaveAndReuse);
});

test("get keeps one tensor's pages, and thousands take no descriptors or mappings", async () => {
  using checkpoint = await open(await saved());
  const count = () =>
    fs.readdirSync("/proc/self/fd").length + fs.readFileSync("/proc/self/maps", "utf8").split("\n").length;
  const [bytes, resources] = [stats().liveBytes, count()];
  const tensors = await Promise.all(Array.from({ length: 2000 }, () => checkpoint.get("small")));
  expect(stats().liveBytes - bytes).toBeLessThanOrEqual(2000 * 2 ** 16);
  expect(count() - resources).toBeLessThan(200);
  dispose(tensors);
});

test("a file that is too large for memory is refused with advice, and can be mapped", async () => {
  const path = hollowFile(2 ** 42);
  await expectRejection(load(path), "ERR_OUT_OF_MEMORY", /open\(\).*mmap: true/);
  using big = (await load(path, { mmap: true })).big;
  expect(big.get(-1).item()).toBe(0);
});
