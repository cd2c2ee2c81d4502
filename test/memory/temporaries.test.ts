// @module-tag slow
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { spawn } from "../../src/index.js";
import { features } from "../features.js";
import { python } from "../process/support.js";

describe.runIf(features.importRedirection)("PyTorch's temporaries", () => {
  let py;
  let jobs;
  beforeAll(async () => {
    // glibc then gives back each freed tensor's pages, which it otherwise does only in some layouts of its heap.
    py = await spawn({ python, env: { MALLOC_MMAP_THRESHOLD_: "65536" } });
    jobs = await py.import(new URL("temporaries.py", import.meta.url));
  });
  afterAll(() => py.close());

  it("hold at most 64 MiB once they are freed, and nothing after a rest", async () => {
    await jobs.step(1, 0.01);
    const before = await jobs.private_mebibytes();
    const growth = async () => (await jobs.private_mebibytes()) - before;
    expect(await jobs.step(200)).toBe(true);
    expect(await growth()).toBeLessThan(70);
    await expect.poll(growth, { timeout: 20_000, interval: 250 }).toBeLessThan(6);
  });

  it("need no fresh pages when a function is called again", async () => {
    const first = await jobs.faults_of_step(16);
    expect(await jobs.faults_of_step(16)).toBeLessThan(first / 10);
  });

  it("keep their own values in several threads, and in a forked child", async () => {
    expect([await jobs.steps_in_threads(), await jobs.step_in_child(), await jobs.step(8)]).toEqual([true, true, true]);
  });
});
