import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { empty, ones, scope, spawn, stats } from "../../../src/index.js";
import { eventually, failureOf, JOBS, MiB, python, resources, start } from "../../process/support.js";

const footprint = ({ liveBytes, pooledBytes }) => liveBytes + pooledBytes;

it("levels off over 10,000 tensors of random sizes, and shrinks when idle", async () => {
  const { py, jobs } = await start();
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const held: Disposable[] = [];
  const use: number[] = [];
  for (let i = 0; i < 10_000; i++) {
    const size = Math.ceil(2 ** (random() * 20));
    using x = empty([size]);
    const slot = Math.floor(random() * 32);
    held[slot]?.[Symbol.dispose]();
    held[slot] = await (i % 2 ? jobs.echo(x) : jobs.empty_like(x));
    if (i % 1000 === 999) use.push(footprint(stats()) + footprint(await py.stats()));
  }
  expect(Math.max(...use.slice(5))).toBeLessThan(2 * Math.max(...use.slice(0, 5)));
  expect(use.at(-1)).toBeGreaterThan(8 * MiB);
  for (const x of held) x[Symbol.dispose]();
  await eventually(async () => expect(footprint(stats()) + footprint(await py.stats())).toBeLessThan(MiB));
});

it("creates no segment and keeps nothing over a loop of calls, once warm", async () => {
  const { py, jobs } = await start();
  const round = () =>
    scope(async () => {
      await jobs.double(ones([1 << 16]));
      await jobs.Model();
      await jobs.call(() => ones([4]));
      await failureOf(jobs.double(null));
    });
  const snapshot = async () => {
    const { segmentsCreated, liveBytes, handles } = await py.stats();
    const host = stats();
    return {
      worker: { segmentsCreated, liveBytes, handles, ...resources(py.pid) },
      host: { segmentsCreated: host.segmentsCreated, liveBytes: host.liveBytes, ...resources(process.pid) },
    };
  };
  for (let i = 0; i < 20; i++) await round();
  const warm = await snapshot();
  for (let i = 0; i < 500; i++) await round();
  await eventually(async () => expect(await snapshot()).toEqual(warm));
  expect((await py.stats()).pooledBytes).toBeLessThan(4 * MiB);
});

it("gives back the arguments of a call that failed, without waiting for Python's collector", async () => {
  const { py, jobs } = await start();
  await py.call("gc:disable");
  await scope(async () =>
    expect(await failureOf(jobs.double({ x: ones([MiB]) }))).toMatchObject({ type: "TypeError" }),
  );
  expect((await py.stats()).liveBytes).toBe(0);
});

it("does not keep the last call's message while it waits for the next", async () => {
  const { py } = await start();
  const residentBytes = () => 1024 * Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${py.pid}/status`, "utf8"))![1]);
  const before = residentBytes();
  expect(await py.call("builtins:str.strip", [" ".repeat(64 * MiB)])).toHaveLength(0);
  await eventually(() => expect(residentBytes() - before).toBeLessThan(16 * MiB), 5000);
});

it("does not keep the room that a large message took in Node", async () => {
  const { py } = await start();
  globalThis.gc!();
  const before = process.memoryUsage().arrayBuffers;
  expect(await py.call("builtins:len", ["x".repeat(64 * MiB)])).toBe(64 * MiB);
  expect(await py.call("builtins:len", ["x".repeat(100_000)])).toBe(100_000);
  await eventually(() => {
    globalThis.gc!();
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(16 * MiB);
  }, 5000);
});

it("leaves no descriptor, thread, mapping or listener behind over many workers", async () => {
  async function round(index) {
    const py = await spawn({ python });
    (await scope(() => py.call(`${JOBS}:double`, [ones([1000])]))).dispose();
    if (index % 2) process.kill(py.pid, "SIGKILL");
    await py.close();
    await failureOf(spawn({ python: "/bin/false" }));
  }
  const snapshot = () => ({ ...resources(process.pid), listeners: process.listenerCount("exit") });
  await round(0);
  const before = snapshot();
  for (let i = 0; i < 10; i += 2) await Promise.all([round(i), round(i + 1)]);
  await eventually(() => {
    expect(Object.entries(snapshot()).filter(([name, count]) => count > before[name])).toEqual([]);
  });
  expect(stats()).toMatchObject({ liveTensors: 0, liveBytes: 0 });
});
