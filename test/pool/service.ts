// What a service does with its pool. These run on this machine, and on Ray.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { kwargs } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually, failureOf, gate, isRunning, temporaryFolder } from "../process/support.js";
import { freePort, slow, startService, underLoad, workerEvents } from "./service-support.js";
import { collect } from "./support.js";

export function testService(openPool) {
  const start = (options, files?) => startService(openPool, options, files);

  test("a broadcast reaches each worker once, and with replay each later one", async () => {
    const { workers, service } = await start({ size: 2 });
    expect(await workers.broadcast(service.put, ["a", 1], { replay: true })).toEqual(workers.pids);
    await workers.broadcast("./service.py:put", ["once", 2]);
    for (const value of [3, 4]) await workers.broadcast(service.put, [`b${value}`, value], { replay: "b" });
    await expectRejection(workers.broadcast(service.fail_in, [workers.pids[1]], { replay: true }), "ERR_PYTHON");
    const x = new Float32Array([1]);
    expect(await workers.broadcast(service.bump, [x])).toEqual([[2], [2]]);

    const [first] = workers.pids;
    process.kill(first, "SIGKILL");
    await eventually(() => expect(workers.pids).not.toContain(first));
    await workers.broadcast(service.put, ["c", 5], { replay: true });
    await workers.resize(3);
    const later = ["a", "b4", "c"];
    expect(await workers.broadcast(service.take_log)).toEqual([later, ["a", "once", "b3", "b4", "c"], later]);
  });

  test("a reload under load runs the new code, one worker at a time, and fails no call", async () => {
    const { workers, service, deploy } = await start({ size: 2 });
    const [before, events] = [workers.pids, workerEvents()];
    const seen: any[] = [];
    const stop = underLoad(() => (seen.push(workers.status()), service.version()));
    deploy(2);
    await workers.reload();
    expect(await workers.broadcast(service.version)).toEqual([2, 2]);
    expect(new Set(await stop())).toEqual(new Set([1, 2]));
    expect(new Set(seen.map(({ ready }) => ready))).toEqual(new Set([2]));
    expect(Math.max(...seen.map((status) => status.workers.length))).toBe(3);
    await eventually(() => expect(events).toHaveLength(6));
    for (const [index, pid] of workers.pids.entries()) {
      expect(events.filter((event) => event.index === index)).toEqual([
        { event: "start", index, pid, startTime: expect.any(Number) },
        { event: "replace", index, pid, previousPid: before[index], cause: "reload" },
        { event: "exit", index, pid: before[index] },
      ]);
    }

    const working = workers.pids;
    deploy("undefined_name");
    await expectRejection(workers.reload(), "ERR_PYTHON", /undefined_name/);
    expect([workers.pids, await service.version()]).toEqual([working, 2]);
    expect(events.at(-1)).toMatchObject({ event: "exit", index: 0, error: { type: "NameError" } });
  });

  test("a worker that is let go keeps serving its streams and handles", async () => {
    const { workers, service } = await start({ size: 2 });
    const [first, second] = workers.pids;
    const stream = await service.stream(3);
    const box = await service.Box();
    expect(
      workers
        .status()
        .workers.map(({ running }) => running)
        .toSorted(),
    ).toEqual([0, 1]);
    await workers.resize(1);
    await workers.reload();
    expect(workers.size).toBe(1);
    expect(workers.status()).toMatchObject({
      ready: 1,
      workers: [{ pid: first, state: "draining" }, { state: "ready" }, { pid: second, state: "draining" }],
    });
    expect(new Set([await box.pid(), ...(await collect(stream))])).toEqual(new Set([first, second]));
    workers.release(box);
    await eventually(() => expect(workers.status().workers).toHaveLength(1));
  });

  test("waiting calls start by priority and then by age, and close lets a stream finish", async () => {
    const { workers, service } = await start({ size: 1 });
    const { path, open } = gate();
    const busy = service.wait(path);
    const priorities = [0, 0, -1, 5, 0, 5, 9];
    const calls = priorities.map((priority, i) => service.note(i, kwargs({}, { priority })));
    expect(workers.status()).toMatchObject({ ready: 1, queued: 7, workers: [{ state: "ready", running: 1 }] });
    const log = service.take_log(kwargs({}, { priority: -2 }));
    const stream = service.stream(5);
    const closed = workers.close();
    expect(workers.status()).toMatchObject({ ready: 0, workers: [{ state: "draining" }] });
    open();
    await Promise.all([busy, ...calls]);
    expect(await log).toEqual([6, 3, 5, 0, 1, 4, 2]);
    let items = 0;
    for await (const _ of await stream) items += await sleep(30, 1);
    await closed;
    expect([items, workers.status().workers]).toEqual([5, []]);
  });

  test("inputs that crash workers do not end the pool", slow, async () => {
    const { workers, service } = await start({ size: 1, maxRestarts: 1 });
    const crashes = await Promise.all([1, 2, 3, 4].map((code) => failureOf(workers.call("os:_exit", [code]))));
    expect(crashes.map(({ code }) => code)).toEqual(Array(4).fill("ERR_WORKER_EXITED"));
    expect(await service.version()).toBe(1);
  });

  test("no timeout cuts an import short, and a replacement imports before it takes calls", slow, async () => {
    const files = { "heavy.py": "import time\ntime.sleep(2)\ndef f(): return 7\n" };
    const { workers } = await start({ size: 1, gracePeriod: 50 }, files);
    const call = (timeout) => workers.call("./heavy.py:f", [], { timeout });
    const pids = workers.pids;
    await expectRejection(call(50), "ERR_TIMEOUT");
    expect([await call(Infinity), workers.pids]).toEqual([7, pids]);
    await failureOf(workers.call("os:_exit", [1]));
    await eventually(() => expect(workers.status().ready).toBe(1));
    expect(await workers.eval`"heavy" in __import__("sys").modules`).toBe(true);
  });

  test.runIf(features.stopDetection)(
    "a worker that is stopped amid a call with no timeout is replaced",
    slow,
    async () => {
      const { workers, service } = await start({ size: 1, gracePeriod: 0 });
      const [[pid], never, started] = [workers.pids, gate(), gate()];
      const running = failureOf(service.wait(never.path, started.path));
      const queued = service.version();
      await eventually(() => expect(existsSync(started.path)).toBe(true));
      process.kill(pid, "SIGSTOP");
      onTestFinished(() => {
        if (isRunning(pid)) process.kill(pid, "SIGKILL");
      });
      expect(await running).toMatchObject({ code: "ERR_WORKER_EXITED", message: expect.stringContaining("stopped") });
      expect(await queued).toBe(1);
    },
  );

  test("two ranks on gloo resume from their checkpoint when one is killed", slow, async () => {
    const port = await freePort();
    const setup = (py, rank, size) => py.call("./ranks.py:join", [rank, size, port]);
    const { workers } = await start({ size: 2, restart: "all", setup });
    const folder = temporaryFolder();
    const train = (name, beforeStep, options?) =>
      workers.broadcast("./ranks.py:train", [join(folder, name), beforeStep], options);
    const [{ weights }] = await train("whole.pt", () => {});
    const killOnce = () => {
      const victims = workers.pids;
      return (rank, step, pid) => rank === 1 && step === 12 && victims.includes(pid) && process.kill(pid, "SIGKILL");
    };
    const resumed = [0, 1].map(() => ({ first: 10, weights }));

    const before = workers.pids;
    await expectRejection(train("cut.pt", killOnce()), "ERR_WORKER_EXITED");
    expect(await train("cut.pt", () => {})).toEqual(resumed);
    expect(workers.pids.filter((pid) => before.includes(pid))).toEqual([]);
    expect(await train("retried.pt", killOnce(), { retries: 1 })).toEqual(resumed);

    await workers.resize(1);
    expect(await workers.broadcast("torch.distributed:get_world_size")).toEqual([1]);
  });
}
