import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { kwargs, pool, stats, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually, failureOf, gate, host, isRunning, python } from "../process/support.js";
import { startService, testService, underLoad, workerEvents } from "./service.js";
import { collect } from "./support.js";

const openPool = (options) => pool({ python, ...options });
const start = (options, files?) => startService(openPool, options, files);
const slow = { tags: "slow" };

testService(openPool);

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

test("a module works after its import, although one that was made at the same time has failed", async () => {
  const flaky = "import os\nif not os.environ.get('TRIED'):\n  os.environ['TRIED'] = '1'\n  1 / 0\ndef f(): return 7\n";
  const { workers } = await start({ size: 1 }, { "flaky.py": flaky });
  const [, module] = await Promise.all([failureOf(workers.import("./flaky.py")), workers.import("./flaky.py")]);
  expect(await module.f(kwargs({}, { timeout: 10_000 }))).toBe(7);
});

test("imports that crash workers do not count toward maxRestarts", slow, async () => {
  const { workers } = await start({ size: 2, maxRestarts: 1 }, { "fatal.py": "import os\nos._exit(1)\n" });
  for (let round = 0; round < 2; round++) {
    await expectRejection(workers.import("./fatal.py"), "ERR_WORKER_EXITED");
    await eventually(() => expect(workers.status().ready).toBe(2));
  }
});

describe("a frozen worker", slow, () => {
  const holdTheGil = "import ctypes, threading\ndef f(): threading.Timer(0.05, ctypes.PyDLL(None).pause).start()\n";

  test.each([
    ["once a call has timed out", { timeout: 10 }, "ERR_TIMEOUT"],
    ["and its call with no timeout is moved", {}, 1],
  ])("whose thread keeps the GIL is replaced %s", async (_, options, expected) => {
    const { workers, service } = await start({ size: 1, gracePeriod: 0 }, { "hog.py": holdTheGil });
    const [pid] = workers.pids;
    await workers.call("./hog.py:f");
    await sleep(1000);
    expect(await service.version(kwargs({}, options)).catch(({ code }) => code)).toBe(expected);
    await eventually(() => expect(isRunning(pid)).toBe(false));
  });

  test("is not one whose async call has a task that does not yield", async () => {
    const tasks =
      "import asyncio, time\nasync def g(): time.sleep(3)\nasync def f(): return await asyncio.gather(g())\n";
    const { workers, service } = await start({ size: 1, concurrency: 2, gracePeriod: 0 }, { "tasks.py": tasks });
    const busy = (await workers.import("./tasks.py")).f();
    await sleep(500);
    await service.version(kwargs({}, { timeout: 10 })).catch(() => {});
    expect(await busy).toEqual([null]);
  });

  test.runIf(features.stopDetection)(
    "is replaced while idle, but one in a long call that keeps the GIL is not",
    async () => {
      const { workers } = await start({ size: 2, gracePeriod: 0 });
      const busy = workers.eval`__import__("ctypes").PyDLL(None).sleep(2)`;
      const [idle, working] = workers.status().workers.toSorted((a, b) => a.running - b.running);
      const events = workerEvents();
      process.kill(idle.pid, "SIGSTOP");
      expect(await busy).toBe(0);
      await eventually(() => expect(events.map(({ event }) => event)).toEqual(["exit", "start", "replace"]));
      expect(events[0]).toMatchObject({ pid: idle.pid, error: { signal: "SIGKILL" } });
      expect(workers.pids).toContain(working.pid);
    },
  );
});

describe("streams", () => {
  test("go to the worker that has fewer", async () => {
    const { workers, service } = await start({ size: 2 });
    const streams: any[] = [];
    for (let i = 0; i < 4; i++) streams.push(await service.stream(2), await service.version());
    expect(workers.status().workers.map(({ running }) => running)).toEqual([2, 2]);
    for await (const _ of streams[0]) break;
    for await (const _ of streams[2]);
    workers.release(streams[4]);
    workers.release(streams[6]);
    expect(workers.status().workers.map(({ running }) => running)).toEqual([0, 0]);
  });

  test("that are no generators keep their worker until they are released", slow, async () => {
    const { workers } = await start({ size: 1 });
    const [pid] = workers.pids;
    const cursor = await workers.eval`__import__("sqlite3").connect(":memory:").execute("select 1")`;
    expect(await collect(cursor)).toEqual([[1]]);
    await workers.reload();
    expect(await cursor.fetchall()).toEqual([]);
    workers.release(cursor);
    await eventually(() => expect(isRunning(pid)).toBe(false));
  });

  test("can be read from their start after close, however old they are", slow, async () => {
    const { workers, service } = await start({ size: 1 });
    const stream = await service.stream(2);
    await sleep(1100);
    const closing = workers.close();
    expect(await collect(stream)).toHaveLength(2);
    await closing;
  });

  test("that nobody reads on do not keep close waiting", slow, async () => {
    const { child } = host(`
      const workers = await T.pool({ size: 1, gracePeriod: 0 });
      const [unread, left] = [await workers.eval\`(i for i in range(3))\`, await workers.eval\`(i for i in range(3))\`];
      const reader = left[Symbol.asyncIterator]();
      await reader.next();
      await workers.close();
      console.log(await reader.next().catch(({ code }) => code), typeof unread);`);
    expect((await child).stdout).toBe("ERR_WORKER_CLOSED function");
  });
});

describe("calls that are sent ahead", () => {
  function blockUntil(path) {
    for (const deadline = Date.now() + 30_000; !existsSync(path) && Date.now() < deadline;);
    return existsSync(path);
  }

  test("run while Node is busy, and async ones still run one at a time", async () => {
    const { service } = await start({ size: 1, transport: "ring" });
    const last = gate();
    const calls = [service.note(1), service.note_async(2), service.note_async(3), service.note(4)];
    calls.push(service.wait("/", last.path));
    expect(blockUntil(last.path)).toBe(true);
    await Promise.all(calls);
    expect(await service.take_log()).toEqual([1, 2, -2, 3, -3, 4]);
  });

  test.each(["ring", "zeromq"])(
    "do not take earlier results with them when they crash, over %s",
    slow,
    async (transport) => {
      const { workers, service } = await start({ size: 1, transport });
      const os = await workers.import("os");
      for (let round = 0; round < 3; round++) {
        await service.version();
        const calls = [service.version(), service.note(2), os._exit(1).catch(({ code }) => code)];
        expect(await Promise.all(calls)).toEqual([1, 2, "ERR_WORKER_EXITED"]);
      }
    },
  );

  test("go to a worker that comes free, or leave when cancelled, and none runs twice", async () => {
    const { workers, service } = await start({ size: 2 });
    const [long, short] = [gate(), gate()];
    const waits = [service.wait(long.path), service.wait(short.path)];
    const controller = new AbortController();
    const signals = [undefined, controller.signal, controller.signal, undefined, undefined, undefined];
    const calls = signals.map((signal, i) => service.note(i, kwargs({}, { signal })).catch(() => "left"));
    controller.abort();
    expect(workers.queued).toBe(4);
    short.open();
    expect(await Promise.all(calls)).toEqual([0, "left", "left", 3, 4, 5]);
    long.open();
    await Promise.all(waits);
    expect((await workers.broadcast(service.take_log)).flat().toSorted((a, b) => a - b)).toEqual([0, 3, 4, 5]);
  });

  test("run exactly once amid priorities, cancels, crashes and reloads", slow, async () => {
    const files = { "count.py": "def f(counts, i): counts[i] += 1\nasync def g(counts, i): counts[i] += 1\n" };
    const { workers } = await start({ size: 3 }, files);
    using counts = tensor(new Int32Array(200_000));
    const outcomes: string[] = [];
    let made = 0;
    const call = async () => {
      const i = made++;
      const options = { priority: i % 7 === 0 ? 1 : 0, timeout: i % 11 === 0 ? 1 : undefined };
      const calling = workers.call(`./count.py:${i % 13 === 0 ? "g" : "f"}`, [counts, i % counts.shape[0]], options);
      outcomes[i] = await calling.then(
        () => "ok",
        ({ code }) => code,
      );
      if (made > 150_000) await sleep(10);
    };
    const stop = underLoad(call, 40);
    for (let round = 0; round < 3; round++) {
      process.kill(workers.pids[0], "SIGKILL");
      await workers.reload();
    }
    await stop();
    await workers.close();
    const data = counts.data;
    expect(outcomes.filter((outcome, i) => (outcome === "ok" ? data[i] !== 1 : data[i] > 1))).toEqual([]);
    expect(outcomes.filter((outcome) => !["ok", "ERR_TIMEOUT"].includes(outcome)).length).toBeLessThanOrEqual(3);
    expect(outcomes.filter((outcome) => outcome === "ok").length).toBeGreaterThan(100);
  });
});

test.each([
  [{ restart: "some" }, "ERR_INVALID_ARGUMENT"],
  [{ overlap: 1 }, "ERR_INVALID_ARGUMENT"],
  [{ restart: "all", maxCalls: 5 }, "ERR_UNSUPPORTED"],
])("the options %o are refused", (options, code) => expectRejection(openPool(options), code));
