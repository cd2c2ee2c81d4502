import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { kwargs, tensor } from "../../src/index.js";
import { gate } from "../process/support.js";
import { slow, start, underLoad } from "./service-support.js";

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
