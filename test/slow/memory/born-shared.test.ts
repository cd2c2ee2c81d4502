import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { stats } from "../../../src/index.js";
import { eventually, failureOf, MiB, python, start } from "../../process/support.js";

const FOLDER = fileURLToPath(new URL("../../memory/", import.meta.url));

async function startBornShared() {
  const { py } = await start();
  return { py, jobs: await py.import(`${FOLDER}born_shared.py`) };
}

test("keeps memory bounded over 2,000 results of 64 MiB that are never disposed", async () => {
  const { py, jobs } = await startBornShared();
  let peak = 0;
  for (let i = 0; i < 2000; i++) {
    const result = await jobs.block(64 * MiB);
    if (i % 2 === 0) result.data[0] = 1;
    peak = Math.max(peak, stats().liveBytes);
  }
  expect(peak).toBeLessThan(4096 * MiB);
  await eventually(async () => {
    globalThis.gc!();
    expect((await py.stats()).liveBytes).toBeLessThan(256 * MiB);
  });
});

describe("a DataLoader over an array that parent and children all change", () => {
  // With spawn, PyTorch itself shares a tensor with the children, so their writes race in plain Python too.
  const cases = [
    ["fork", "numpy"],
    ["fork", "torch"],
    ["spawn", "numpy"],
  ];

  test("gives the results that plain Python does, by fork and by spawn", async () => {
    const { jobs } = await startBornShared();
    const source = `import json, born_shared
print(json.dumps([born_shared.load_while_changing(*case) for case in ${JSON.stringify(cases)}]))`;
    const plain = execa(python, ["-c", source], { cwd: FOLDER });
    // The rows, of 8 MiB, come from the pool once a result has had that size.
    (await jobs.block(8 * MiB)).dispose();
    const ours = await Promise.all(cases.map((args) => jobs.load_while_changing(...args)));
    expect(ours).toEqual(JSON.parse((await plain).stdout));
  });

  test("does not hide the worker's death", async () => {
    const { jobs } = await startBornShared();
    expect(await failureOf(jobs.die_while_loading())).toMatchObject({ code: "ERR_WORKER_EXITED", signal: "SIGKILL" });
  });
});
