// A value too large for one turn of the event loop is decoded in portions, and must be what a small one would be.
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import {
  dispose,
  float,
  load,
  open,
  PythonObject,
  save,
  scope,
  sparseCoo,
  stats,
  tensor,
  tuple,
} from "../../src/index.js";
import { addon } from "../../src/native/addon.js";
import { currentScope } from "../../src/tensor/internal.js";
import { failureOf } from "../process/support.js";
import { collect } from "../support.js";
import { descriptorsOf, pathTo, writeByHand } from "./support.js";

const MANY = 6000;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

async function saveMany(extension = "safetensors", count = MANY) {
  const path = pathTo(`many.${extension}`);
  const names = times(count, (index) => `layer.${index}`);
  await scope(() => save(path, Object.fromEntries(names.map((name, at) => [name, tensor([at])])), { sync: false }));
  return { path, names };
}

/** Frees the tensors that earlier tests have left. */
const collectAll = () => addon.collectNow();

/** Calls `action` in each turn of the event loop, until the test ends. */
function inEachTurn(action) {
  let next = setImmediate(function turn() {
    next = setImmediate(turn);
    action();
  });
  onTestFinished(() => clearImmediate(next));
}

test.each([3, 3000])("containers of %i items keep their kinds, order and floats", async (count) => {
  const entries = times(count, (index) => [`key.${index}`, float(index)]);
  const value = {
    list: times(count, (index) => (index % 2 ? float(index) : [index, "text"])),
    tuple: tuple(...times(count, (index) => index)),
    set: new Set(times(count, (index) => float(index))),
    names: new Map([...entries, ["__proto__", 1], ["then", 2], ["7", 3], ["toString", 4]]),
    numbers: new Map(times(count, (index) => [float(index), { step: float(index) }])),
    object: new PythonObject("jobs.Model", { usesNew: true, args: [], state: float(1), entries: new Map(entries) }),
    last: tensor([1]),
  };
  const [first, second] = [pathTo("value.pt"), pathTo("value.pt")];
  await save(first, value, { sync: false, objects: "data" });
  const loaded = await load(first);
  expect(loaded.list.slice(0, 2)).toEqual([[0, "text"], 1]);
  expect(Object.getPrototypeOf(loaded.names)).toBe(Object.prototype);
  expect(Object.entries(loaded.names).slice(-3)).toEqual([
    ["__proto__", 1],
    ["then", 2],
    ["toString", 4],
  ]);
  expect(loaded.numbers.get(count - 1)).toEqual({ step: count - 1 });
  expect(JSON.stringify(loaded.set)).toBe(JSON.stringify(times(count, (index) => index)));
  expect(loaded.object.entries[`key.${count - 1}`]).toBe(count - 1);
  await save(second, loaded, { sync: false, objects: "data" });
  expect(readFileSync(second).equals(readFileSync(first))).toBe(true);
});

test("the event loop turns while tensors arrive, and each has its name", async () => {
  const { path, names } = await saveMany();
  const counts = new Set();
  inEachTurn(() => counts.add(stats().liveTensors));
  const loaded = await load(path, { mmap: true });
  expect(counts.size).toBeGreaterThan(2);
  expect(new Set(Object.keys(loaded))).toEqual(new Set(names));
  expect(names.filter((name, at) => loaded[name].item() !== at)).toEqual([]);
  dispose(loaded);

  using checkpoint = await open(path);
  expect(checkpoint.names).toEqual(Object.keys(loaded));
  await scope(async () => {
    expect((await checkpoint.get("layer.5999")).item()).toBe(5999);
    expect(Object.keys(await checkpoint.getMany())).toEqual(checkpoint.names);
  });
});

test("an abort while tensors arrive leaves none", async () => {
  const { path } = await saveMany();
  collectAll();
  const before = stats();
  const controller = new AbortController();
  inEachTurn(() => stats().liveTensors > before.liveTensors && controller.abort("enough"));
  expect(await failureOf(load(path, { signal: controller.signal }))).toBe("enough");
  expect(stats()).toMatchObject({ liveTensors: before.liveTensors, liveBytes: before.liveBytes });
});

test("the event loop turns while a forgotten load is freed", { tags: "slow" }, async () => {
  // Each time that the system sets this thread aside, some thousands more may be freed at once.
  const forgotten = 100_000;
  const { path } = await saveMany("safetensors", forgotten);
  collectAll();
  const before = stats().liveTensors;
  const held = [await load(path)];
  await setTimeout();
  const counts = new Set();
  inEachTurn(() => counts.add(stats().liveTensors));
  held.pop();
  await collect();
  await expect.poll(() => stats().liveTensors, { timeout: 30_000 }).toBeLessThanOrEqual(before);
  expect([...counts].some((count) => count > before && count < forgotten)).toBe(true);
});

test("a scope takes all of a load's tensors, or none if it ends while they join it", async () => {
  const { path } = await saveMany();
  const countDisposed = (tensors) => Object.values(tensors).filter((each) => each.isDisposed).length;
  let loaded;
  await scope(async () => void (loaded = await load(path)));
  expect(countDisposed(loaded)).toBe(MANY);

  let loading = Promise.resolve({});
  await scope(() => {
    const opened = currentScope();
    loading = load(path);
    return new Promise((resolve) => inEachTurn(() => opened.arriving?.size && resolve()));
  });
  expect(countDisposed(await loading)).toBe(0);
});

test.each(["safetensors", "zt", "mega", "gguf", "npz"])(
  "a mapped .%s gives what reading it does",
  async (extension) => {
    const path = pathTo(`mixed.${extension}`);
    const tied = tensor([[1, 2]], { dtype: "int32" });
    const sparse = sparseCoo({ shape: [2], coords: tensor([[1]], { dtype: "int64" }), values: tensor([3]) });
    const value = { odd: tensor([1], { dtype: "int8" }), tied, last: tensor([4.5]), again: tied };
    await save(path, extension === "zt" ? { sparse, ...value } : value, { sync: false });
    const [read, mapped] = [await load(path), await load(path, { mmap: true, verify: false })];
    expect(Object.entries(mapped)).toEqual(Object.entries(read));
    expect(mapped.again === mapped.tied).toBe(read.again === read.tied);
  },
);

test("neighbours in a mapped file share no write, whichever of them have been given back", async () => {
  const path = pathTo("neighbours.safetensors");
  const names = ["a", "b", "c", "d", "e"];
  await save(path, Object.fromEntries(names.map((name) => [name, tensor([0])])), { sync: false });
  using checkpoint = await open(path, { mmap: true });
  const first = await checkpoint.getMany();
  dispose([first.a, first.c]);
  for (const name of ["b", "d", "e"]) first[name].data[0] = 1;
  const second = await checkpoint.getMany();
  for (const name of names) second[name].data[0] += 2;
  const third = await checkpoint.getMany();
  expect([first.b, first.d, first.e].map((each) => each.item())).toEqual([1, 1, 1]);
  expect(names.map((name) => [second[name].item(), third[name].item()])).toEqual(names.map(() => [2, 0]));
});

test("a large index that is closed lets go of its file, and opens again", async () => {
  const path = pathTo("large.safetensors");
  const empty = { dtype: "U8", shape: [0], data_offsets: [0, 0] };
  writeByHand(path, Object.fromEntries(times(10_001, (index) => [`t${index}`, empty])), 0, []);
  (await open(path)).close();
  const again = await open(path);
  expect(again.info("t10000").shape).toEqual([0]);
  again.close();
  expect(() => again.info("t0")).toThrow("has been closed");
  await expect.poll(() => descriptorsOf(path)).toBe(0);
});
