import { once } from "node:events";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { expectRejection } from "../bridge/support.js";
import { eventually, failureOf, gate, isRunning } from "../process/support.js";
import { slow, start, underLoad, workerEvents } from "./service-support.js";

describe("recycling", () => {
  test("keeps the old worker serving until its successor is ready, also when one fails to start", slow, async () => {
    let starts = 0;
    let finishSetup;
    const setUp = new Promise((resolve) => (finishSetup = resolve));
    const setup = () => (++starts === 2 ? Promise.reject(new Error("not now")) : starts === 3 && setUp);
    const { workers, service } = await start({ size: 1, maxCalls: 2, restartDelay: 1, setup });
    const [pids, events] = [workers.pids, workerEvents()];
    while (starts < 3) expect(await service.put("a", 1)).toBe(pids[0]);
    expect(workers.status().workers).toMatchObject([{ state: "ready" }, { state: "starting" }]);
    expect(await service.put("a", 1)).toBe(pids[0]);
    finishSetup();
    await eventually(() => expect(isRunning(pids[0])).toBe(false));
    expect(events).toContainEqual(expect.objectContaining({ event: "replace", cause: "recycle" }));
    expect(await workers.stats()).toMatchObject({ recycles: 1, restarts: 0 });
  });

  test("does not count the calls that are sent ahead", slow, async () => {
    let starts = 0;
    const setup = () => ++starts && sleep(300);
    const { service } = await start({ size: 1, maxCalls: 10, setup });
    const { path, open } = gate();
    await service.version();
    const calls = [service.version(), service.wait(path), ...Array.from({ length: 12 }, () => service.version())];
    await calls[0];
    await sleep(1000);
    expect(starts).toBe(1);
    open();
    await Promise.all(calls);
    await eventually(() => expect(starts).toBe(2));
  });

  test("gives each call a process of its own with maxCalls: 1", async () => {
    const { service } = await start({ size: 1, maxCalls: 1 });
    expect(new Set(await Promise.all([1, 2, 3].map(() => service.put("a", 1)))).size).toBe(3);
  });

  test("ends the old worker first when a successor has no memory beside it", slow, async () => {
    const pids: number[] = [];
    const setup = async (py) => {
      if (pids.some(isRunning)) await py.eval`(_ for _ in ()).throw(RuntimeError("CUDA out of memory"))`;
      pids.push(py.pid);
    };
    const { workers, service } = await start({ size: 1, maxCalls: 2, setup });
    while (pids.length < 2) await service.version();
    expect(await service.put("a", 1)).toBe(workers.pids[0]);
  });
});

test("a reload without overlap ends each worker first, and brings back a pool that had given up", slow, async () => {
  let isBroken = false;
  const pids: number[] = [];
  const setup = (py) => {
    if (isBroken || pids.some(isRunning)) throw new Error("broken");
    pids.push(py.pid);
  };
  const { workers, service } = await start({ size: 1, overlap: false, maxRestarts: 1, setup });
  const stop = underLoad(() => service.version());
  await workers.reload();
  expect([new Set(await stop()), pids.length]).toEqual([new Set([1]), 2]);
  isBroken = true;
  await expect(workers.reload()).rejects.toThrow("broken");
  await expectRejection(service.version(), "ERR_CRASH_LOOP");
  isBroken = false;
  await workers.reload();
  expect(await service.version()).toBe(1);
});

test("a resize that fails changes nothing, and a closed pool refuses one", async () => {
  const { workers } = await start({ size: 1, setup: (_, index) => index === 2 && Promise.reject(new Error("no GPU")) });
  await expectRejection(workers.resize(0), "ERR_INVALID_ARGUMENT");
  await expect(workers.resize(3)).rejects.toThrow("no GPU");
  await eventually(() => expect([workers.size, workers.status().workers.length]).toEqual([1, 1]));
  const reloading = failureOf(workers.reload());
  await workers.close();
  expect(await reloading).toMatchObject({ code: "ERR_WORKER_CLOSED" });
  await expectRejection(workers.resize(2), "ERR_WORKER_CLOSED");
});

test("a group whose resize fails comes back at its old size", slow, async () => {
  const setup = (_, __, size) => size > 1 && Promise.reject(new Error("no GPU"));
  const { workers, service } = await start({ size: 1, restart: "all", maxRestarts: 1, setup });
  await expect(workers.resize(2)).rejects.toThrow("no GPU");
  expect([workers.size, await workers.broadcast(service.version)]).toEqual([1, [1]]);
});

test("a reload can drop a replay that no longer works, and warns of a handle with the old code", slow, async () => {
  const { workers, service } = await start({ size: 1 });
  const { path, open } = gate();
  open();
  await workers.broadcast(service.put_file, ["a", path], { replay: true });
  const box = await service.Box();
  rmSync(path);
  await expectRejection(workers.reload(), "ERR_PYTHON", /FileNotFoundError/);
  await workers.reload({ replay: false });
  const [[warning]] = await Promise.all([once(process, "warning"), box.pid()]);
  expect(warning.message).toMatch(/Box.pid runs the code from before reload/);
  await workers.reload();
  expect(await service.get("a")).toBe(null);
});
