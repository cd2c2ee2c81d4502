import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { WorkerExitedError } from "../../src/index.js";
import { killSecondNode, rayPool } from "./support.js";

const patiently = { timeout: 60_000 };

test("a job survives the loss of a node, whose worker Ray places anew", async () => {
  const folder = mkdtempSync(join(tmpdir(), "tensorspan-ray-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  // The first node has two slots and the second has one. This takes one until the pool has spread over both.
  await using blocker = await rayPool({ ray: { resources: { first: 1, slot: 1 } } });
  const setup = (py) => py.call("./jobs.py:remember", [10]);
  await using workers = await rayPool({ size: 2, setup, ray: { resources: { slot: 1 } } });
  await blocker.close();

  const tables = await Promise.all([0, 1].map(() => workers.call("./jobs.py:Table", [3])));
  const [kept, lost] = (await tables[0].node) === "first" ? tables : tables.toReversed();
  expect([await kept.node, await lost.node]).toEqual(["first", "second"]);

  const values = [0, 1, 2, 3, 4, 5];
  const job = Promise.all(values.map((value) => workers.call("./jobs.py:hold", [folder, value], { retries: 1 })));
  await expect.poll(() => readdirSync(folder).join(), patiently).toMatch(/first-.*second-/);
  killSecondNode();

  await expect(lost.total()).rejects.toBeInstanceOf(WorkerExitedError);
  // The survivor is still busy, so only a replacement can start another call.
  await expect.poll(() => readdirSync(folder).filter((name) => name.startsWith("first")), patiently).toHaveLength(2);
  writeFileSync(join(folder, "go"), "");
  expect(await job).toEqual(values.map((value) => [value * 10, "first"]));

  await expect(kept.absorb(lost)).rejects.toBeInstanceOf(WorkerExitedError);
  expect(await kept.total()).toBe(3);
  expect((await workers.stats()).restarts).toBeGreaterThan(0);
});
