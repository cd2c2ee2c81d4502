import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { ones, scope, stats, tensor } from "../../../src/index.js";
import { eventually, start } from "../../process/support.js";

const cwd = fileURLToPath(new URL("../../memory/", import.meta.url));

async function startLibraries() {
  const { py } = await start({ cwd, arrays: "torch" });
  return py.import("libraries");
}

test.each(["spawn", "forkserver"])("a DataLoader's workers by %s read an argument, which stays shared", async (how) => {
  const jobs = await startLibraries();
  using x = tensor([1, 2, 3, 4], { shape: [2, 2] });
  expect((await jobs.load_rows(x, how)).flat()).toEqual([1, 2, 3, 4]);
  expect([...x.data]).toEqual([2, 3, 4, 5]);
});

test("a spawned process keeps an argument that it was sent, until it ends", async () => {
  const jobs = await startLibraries();
  await scope(() => jobs.send_to_a_child(tensor([1, 2, 3]), "spawn"));
  for (let i = 0; i < 10; i++) await scope(() => jobs.share_then_write(ones([3]), "view"));
  expect(await jobs.finish_child()).toEqual([2, 3, 4]);
  await eventually(() => expect(stats().liveBytes).toBe(0));
});
