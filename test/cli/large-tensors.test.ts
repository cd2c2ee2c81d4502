// The command reads a large raw tensor a region at a time, and never maps its file.
import { truncateSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { rand } from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { hollowFile, pathTo } from "../checkpoint/support.js";
import { eventually } from "../process/support.js";
import { bytesReadBy, cli, cliJson, saved } from "./support.js";

const w = useWorker(fileURLToPath(new URL("large_views.py", import.meta.url)));

test.each([
  ["inspect", (path) => [path, "--stats"]],
  ["diff", (path) => [path, path]],
  ["convert", (path) => [path, pathTo("out.zt"), "--compress"]],
])("%s says that a file changed when it is cut short midway", async (command, argumentsFor) => {
  const path = hollowFile(2 ** 38);
  const child = cli([command, ...argumentsFor(path)]);
  await eventually(() => expect(bytesReadBy(child.pid)).toBeGreaterThan(2 ** 26), 30_000);
  truncateSync(path, 0);
  const { exitCode, stdout, stderr } = await child;
  expect(stdout + stderr).toContain("changed while it was being read");
  expect(exitCode).toBe(3);
});

test("strided views of a large storage have the values of their copies", async () => {
  const [views, copies] = [pathTo("views.pt"), pathTo("copies.safetensors")];
  await w.lib.save_views_and_copies(views, copies);
  const { json } = await cliJson(["diff", views, copies]);
  expect(json.counts).toMatchObject({ equal: 6, different: 0, unreadable: 0 });
  const extremes = async (path) => {
    const { tensors } = (await cliJson(["inspect", path, "--stats"])).json;
    return Object.fromEntries(tensors.map(({ name, stats }) => [name, [stats.min, stats.max, stats.histogram]]));
  };
  expect(await extremes(views)).toEqual(await extremes(copies));
});

test("large quantized tensors are compared by value", async () => {
  const weights = rand([1200, 1024], { seed: 1 }).quantize("q8_0");
  const [a, b] = [await saved("a.gguf", { weights }), await saved("b.zt", { weights: weights.dequantize() })];
  expect((await cliJson(["diff", a, b, "--atol", "0"])).json.equal).toBe(true);
});
