import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, it } from "vitest";
import { kwargs, ones, scope, spawn, stats, tensor } from "../../src/index.js";
import { eventually, python } from "../process/support.js";

const cwd = fileURLToPath(new URL(".", import.meta.url));
const asTorch = kwargs({}, { arrays: "torch" });

let py, jobs;
beforeAll(async () => {
  py = await spawn({ python, cwd });
  jobs = await py.import("libraries");
});
afterAll(() => py.close());

// The first of these imports PyTorch during the call.
it.each([
  ["numpy", "view"],
  ["torch", "view"],
  ["torch", "module"],
  ["torch", "pickle"],
] as const)("Node sees a write to a %s argument that PyTorch has shared as a %s", async (arrays, how) => {
  using x = tensor([1, 2, 3]);
  expect(await jobs.share_then_write(x, how, kwargs({}, { arrays }))).toBe(true);
  expect(x.toArray()).toEqual([2, 3, 4]);
});

it("leaves PyTorch to share its own tensors", async () => {
  expect(await jobs.share_a_private_tensor()).toEqual([false, true]);
});

it("refuses to grow an argument, which would move it", async () => {
  using x = tensor([1, 2, 3]);
  await expect(jobs.resize(x, asTorch)).rejects.toThrow("not resizable");
});

it("lets a DataLoader's forked workers read an argument, which stays shared", async () => {
  using x = tensor([1, 2, 3, 4], { shape: [2, 2] });
  expect((await jobs.load_rows(x, "fork", asTorch)).flat()).toEqual([1, 2, 3, 4]);
  expect([...x.data]).toEqual([2, 3, 4, 5]);
});

it("shows Node the write of a process that was sent an argument", async () => {
  using x = tensor([1, 2, 3]);
  await jobs.send_to_a_child(x, "fork", asTorch);
  x.data[0] = 10;
  expect([await jobs.finish_child(), x.toArray()]).toEqual([
    [11, 3, 4],
    [11, 3, 4],
  ]);
});

it("keeps an argument for such a process, and frees it when that ends", async () => {
  await scope(() => jobs.send_to_a_child(tensor([1, 2, 3]), "fork", asTorch));
  for (let i = 0; i < 10; i++) await scope(() => jobs.share_then_write(ones([3]), "view"));
  expect(await jobs.finish_child()).toEqual([2, 3, 4]);
  await eventually(() => expect(stats().liveBytes).toBe(0));
});
