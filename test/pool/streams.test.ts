import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { eventually, host, isRunning } from "../process/support.js";
import { slow, start } from "./service-support.js";
import { collect } from "./support.js";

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
