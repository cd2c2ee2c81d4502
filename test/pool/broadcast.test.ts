import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { kwargs, stats, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { eventually, failureOf, gate } from "../process/support.js";
import { freePort, slow, start, underLoad } from "./service-support.js";

describe("a broadcast", () => {
  test("refuses what one worker has, and frees the arguments of a replay that is replaced", async () => {
    const { workers, service } = await start({ size: 1 });
    await expectRejection(workers.broadcast(service.note, [await service.Box()]), "ERR_VALUE", /handle/);
    await expectRejection(workers.broadcast(service.note, [[1].values()]), "ERR_VALUE", /iterable/);
    await expectRejection(workers.broadcast(service.note, [1], { replay: 1 }), "ERR_INVALID_ARGUMENT");
    const before = stats().liveTensors;
    for (const value of [1, 2, 3]) {
      using weights = tensor([value]);
      await workers.broadcast(service.put, ["w", weights], { replay: "w" });
    }
    expect(stats().liveTensors).toBe(before + 1);
    await workers.reload();
    using kept = await service.get("w");
    expect(kept.item()).toBe(3);
    expect(await workers.call("operator:call", [() => workers.broadcast(service.version)])).toEqual([1]);
    const refused = await workers.call("operator:call", [() => workers.reload().catch(({ code }) => code)]);
    expect(refused).toBe("ERR_UNSUPPORTED");
  });

  test("whose callback calls the pool is replayed", slow, async () => {
    const { workers, service } = await start({ size: 1 });
    const note = workers.batched(service.note);
    await workers.broadcast("operator:call", [() => Promise.all([service.note(1), note(2)])], { replay: true });
    await failureOf(workers.call("os:_exit", [1]));
    expect(await service.take_log(kwargs({}, { timeout: 20_000 }))).toEqual([1, [2]]);
  });

  test("that has crashed one worker spares its replacement while it waits for another", slow, async () => {
    const { workers, service } = await start({ size: 2, maxRestarts: 1, gracePeriod: Infinity });
    const { path, open } = gate();
    const failures = [service.wait(path), failureOf(workers.broadcast("os:_exit", [1], { replay: true }))];
    expect(await service.version(kwargs({}, { timeout: 20_000 }))).toBe(1);
    open();
    expect((await Promise.all(failures))[1]).toMatchObject({ code: "ERR_WORKER_EXITED" });
  });

  test("that is made during reloads reaches every successor exactly once", slow, async () => {
    const { workers, service } = await start({ size: 2 });
    let count = 0;
    const stop = underLoad(() => workers.broadcast(service.note, [count++], { replay: true }).then(() => sleep(5)), 2);
    for (let round = 0; round < 3; round++) await workers.reload();
    expect(new Set(await stop())).toEqual(new Set([undefined]));
    const all = Array.from({ length: count }, (_, i) => i);
    expect(await workers.broadcast(service.take_log)).toEqual([all, all]);
  });
});

describe("a broadcast amid a resize", slow, () => {
  test.each([
    [1, 2],
    [2, 1],
  ])("reaches the whole new group before later calls, from %d to %d workers", async (size, resized) => {
    const { workers, service } = await start({ size, restart: "all" });
    const { path, open } = gate();
    const changes = [service.wait(path), workers.resize(resized)];
    await eventually(() => expect(workers.status().ready).toBe(0));
    const calls = [workers.broadcast(service.put, ["a", 7]), service.get("a")];
    open();
    await Promise.all(changes);
    expect(await Promise.all(calls)).toEqual([workers.pids, 7]);
  });

  test("does without a place that is removed while its worker is being replaced", async () => {
    let starts = 0;
    const { workers, service } = await start({ size: 2, setup: () => ++starts > 2 && new Promise(() => {}) });
    process.kill(workers.pids[1], "SIGKILL");
    await eventually(() => expect(starts).toBe(3));
    const [results] = await Promise.all([workers.broadcast(service.version), workers.resize(1)]);
    expect(results).toEqual([1]);
  });
});

test("a rank that raises cannot make a later collective sum the wrong numbers", slow, async () => {
  const port = await freePort();
  const setup = (py, rank, size) => py.call("./ranks.py:join", [rank, size, port]);
  const { workers } = await start({ size: 2, restart: "all", setup, gracePeriod: 0 });
  const total = (...args) => workers.broadcast("./ranks.py:total", args);
  expect(await total(1)).toEqual([2, 2]);
  const outcomes = await Promise.all([failureOf(total(100, 1)), total(10), total(9)]);
  expect(outcomes).toMatchObject([{ type: "ValueError" }, [20, 20], [18, 18]]);
  const pids = workers.pids;
  await expectRejection(workers.broadcast("math:sqrt", [-1]), "ERR_PYTHON");
  expect([await total(2), workers.pids]).toEqual([[4, 4], pids]);
});

test("a replay gives a later worker what the others have, whether they copied a tensor or share it", async () => {
  const { workers, service } = await start({ size: 1 });
  using copied = tensor([1]);
  using kept = tensor([2]);
  await workers.broadcast(service.put_sum, ["copied", copied], { replay: true });
  await workers.broadcast(service.put, ["kept", kept], { replay: true });
  copied.data[0] = 99;
  await workers.resize(2);
  kept.data[0] = 3;
  expect(await workers.broadcast(service.get, ["copied"])).toEqual([1, 1]);
  expect(await workers.broadcast(service.sum_of, ["kept"])).toEqual([3, 3]);
});
