import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { kwargs } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually, failureOf, isRunning } from "../process/support.js";
import { slow, start, workerEvents } from "./service-support.js";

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

test("a replacement takes no calls while a module is broken, but does without one that has gone", slow, async () => {
  const { workers, service, deploy, cwd } = await start({ size: 2, restartDelay: 10 }, { "once.py": "def f(): pass" });
  await workers.call("./once.py:f");
  rmSync(join(cwd, "once.py"));
  deploy("undefined_name");
  const events = workerEvents();
  process.kill(workers.pids[0], "SIGKILL");
  await eventually(() => expect(events.at(-1)).toMatchObject({ event: "exit", error: { type: "NameError" } }));
  expect([workers.status().ready, await Promise.all([service.version(), service.version()])]).toEqual([1, [1, 1]]);
  deploy(2);
  await eventually(() => expect(workers.status().ready).toBe(2));
});
