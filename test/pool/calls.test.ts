import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { float, kwargs, load, pool, save, scope, spawn, stats, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { eventually, failureOf, gate, python, temporaryFolder } from "../process/support.js";
import { collect, JOBS, open } from "./support.js";

let workers, jobs;
beforeAll(async () => {
  ({ workers, jobs } = await open({ size: 2, maxQueue: 8, threads: [1, 3], cudaVisibleDevices: [0, "2,3"] }));
  await Promise.all([jobs.pid(), jobs.pid()]);
});
afterAll(() => workers.close());

/** Keeps both workers busy until the function that it returns is called. */
function occupy() {
  const { path, open: release } = gate();
  const calls = Promise.all([jobs.wait(path), jobs.wait(path)]);
  return () => (release(), calls);
}

function listen() {
  const reports: any[] = [];
  const push = (report) => reports.push(report);
  subscribe("tensorspan:call", push);
  onTestFinished(() => void unsubscribe("tensorspan:call", push));
  return reports;
}

describe("dispatch", () => {
  test("sends calls past a busy worker", async () => {
    const { path, open: release } = gate();
    const busy = jobs.wait(path);
    const others = new Set(await Promise.all([jobs.pid(), jobs.pid(), workers.call(`${JOBS}:pid`)]));
    release();
    expect([...others]).toHaveLength(1);
    expect(others.add(await busy)).toEqual(new Set(workers.pids));
  });

  test("gives each worker its threads and devices", async () => {
    const both = (name) => Promise.all([0, 1].map(() => workers.call("os:getenv", [name])));
    expect(new Set(await both("OMP_NUM_THREADS"))).toEqual(new Set(["1", "3"]));
    expect(new Set(await both("CUDA_VISIBLE_DEVICES"))).toEqual(new Set(["0", "2,3"]));
  });

  test("sends a call with a handle at any depth to that handle's worker", async () => {
    using box = await jobs.Box({ a: 1 });
    const home = await box.pid();
    const calls = [box.pid(), jobs.pid([{ deep: new Set([box]) }]), jobs.pid(box.value), jobs.pid(box, jobs)];
    expect(await Promise.all(calls)).toEqual([home, home, home, home]);
    await workers.setitem(box.value, "b", 2);
    expect(await workers.getitem(box.value, "b")).toBe(2);
    await workers.setattr(box, "value", 5);
    expect([await workers.getattr(box, "value"), await workers.value(box.value), await box.value]).toEqual([5, 5, 5]);
    expect(await collect(await jobs.count_to(3))).toEqual([0, 1, 2]);
  });

  test("refuses handles of two workers, and changes to a module", async () => {
    const [a, b] = await Promise.all([jobs.Box(), jobs.Box()]);
    await expectRejection(jobs.pid(a, [b]), "ERR_VALUE", /args\[1\]\[0\].*different workers/);
    await expectRejection(workers.setattr(jobs, "weights", 1), "ERR_UNSUPPORTED", /setup/);
    workers.release(a);
    workers.release(b);
    await expectRejection(a.pid(), "ERR_DISPOSED");
    await expectRejection(workers.import("no_such_module"), "ERR_PYTHON", /no_such_module/);
  });

  test("passes one worker's result to another with no copy", async () => {
    const [a, b] = await Promise.all([jobs.Box(), jobs.Box()]);
    const copied = async () => stats().copiedBytes + (await workers.stats()).copiedBytes;
    await workers.setattr(a, "value", jobs.make);
    using made = await a.value(1 << 20);
    const before = await copied();
    await workers.setattr(b, "value", made);
    made.data[0] = 7;
    expect(await workers.getitem(b.value, 0)).toBe(7);
    expect(await a.pid()).not.toBe(await b.pid());
    expect(await copied()).toBe(before);
    for (const box of [a, b]) workers.release(box);
  });

  test.each([{ size: 0 }, { sise: 1 }, { threads: [] }, { maxQueue: -1 }, { setup: 1 }, { cudaVisibleDevices: 0 }])(
    "refuses the options %o",
    (options: any) => expectRejection(pool(options), "ERR_INVALID_ARGUMENT", Object.keys(options)[0]),
  );
});

describe("a queued call", () => {
  test("is refused past maxQueue, and the others are not", async () => {
    const release = occupy();
    const queued = Array.from({ length: 8 }, (_, i) => jobs.echo(i));
    await expectRejection(jobs.echo(8), "ERR_QUEUE_FULL", /maxQueue is 8/);
    expect(workers.queued).toBe(8);
    await release();
    expect(await Promise.all(queued)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  });

  test("has the values that it was made with", async () => {
    const path = join(temporaryFolder(), "w.safetensors");
    await scope(() => save(path, { w: tensor([1, 2]) }));
    const { w }: any = await load(path);
    w.data[0] = 5;
    const box = await jobs.Box("kept");
    const release = occupy();
    const [array, bytes, list, x] = [new Float32Array([1]), Buffer.from("a"), [1], tensor([4])];
    const call = workers.call("builtins:repr", [[array, bytes, list, x, w, float(1), box.value]]);
    array[0] = bytes[0] = list[0] = w.data[0] = 0;
    for (const item of [x, w, box]) item[Symbol.dispose]();
    await release();
    expect((await call).replaceAll(", dtype=float32", "")).toBe(
      "[array([1.]), b'a', [1], array([4.]), array([5., 2.]), 1.0, 'kept']",
    );
  });

  test("obeys its signal and timeout, and then never runs", async () => {
    const release = occupy();
    using counts = tensor([0]);
    const controller = new AbortController();
    const aborted = failureOf(jobs.tally(counts, 0, 1, kwargs({}, { signal: controller.signal })));
    controller.abort("enough");
    expect(await aborted).toBe("enough");
    await expectRejection(jobs.tally(counts, 0, 1, kwargs({}, { timeout: 5 })), "ERR_TIMEOUT");
    expect(workers.queued).toBe(0);
    await release();
    await workers.stats();
    expect(counts.item()).toBe(0);
  });

  test("gives its result to the caller's scope", async () => {
    const release = occupy();
    let result;
    const scoped = scope(async () => void (result = await jobs.make(2)));
    await release();
    await scoped;
    expect(result.isDisposed).toBe(true);
  });
});

test("frees a worker whose running call is cancelled", async () => {
  const { path } = gate();
  const calls = [0, 1].map(() => jobs.wait(path, kwargs({}, { timeout: 30 })));
  await Promise.all(calls.map((call) => expectRejection(call, "ERR_TIMEOUT")));
  expect(workers.pids).toContain(await jobs.pid());
});

describe("callbacks", () => {
  test("can call the pool while every worker waits for one", async () => {
    const calls = [1, 2, 3, 4].map((n) => jobs.apply((m) => jobs.apply(() => jobs.echo(m * 10)), n));
    expect(await Promise.all(calls)).toEqual([10, 20, 30, 40]);
  });

  test("of two workers can call each other's handles", async () => {
    const [a, b] = await Promise.all([jobs.Box(), jobs.Box()]);
    const crossed = await Promise.all([a.apply(() => b.pid()), b.apply(() => a.pid())]);
    expect(crossed).toEqual([await b.pid(), await a.pid()]);
  });

  test("that are nested across workers can call the handles of either", async () => {
    const [a, b] = await Promise.all([jobs.Box(), jobs.Box()]);
    const both = () => Promise.all([a.pid(), b.pid()]);
    const pids = await both();
    expect(await a.apply(() => b.apply(both))).toEqual(pids);
    expect(await b.apply(() => a.apply(both))).toEqual(pids);
  });

  test("of every worker can ask for stats at once", async () => {
    const count = async () => (await workers.stats()).workers.length;
    expect(await Promise.all([jobs.apply(count), jobs.apply(count)])).toEqual([2, 2]);
  });
});

describe("map", () => {
  function* inputs(values, taken = { count: 0, isClosed: false }) {
    try {
      for (const value of values) {
        taken.count++;
        using x = tensor([value]);
        yield x;
      }
    } finally {
      taken.isClosed = true;
    }
  }
  const range = Array.from({ length: 30 }, (_, i) => i);

  test("yields in order, also with more calls ahead than maxQueue", async () => {
    const values = await scope(async () =>
      (await collect(workers.map(jobs.double, inputs(range), { ahead: 20 }))).map((y) => y.item()),
    );
    expect(values).toEqual(range.map((i) => 2 * i));
  });

  test("takes no more than it may, and leaks nothing on break", async () => {
    const before = stats().liveTensors;
    const taken = { count: 0, isClosed: false };
    for await (const y of workers.map(jobs.double, inputs(range, taken), { ahead: 3 })) {
      y.dispose();
      await setTimeout(50);
      break;
    }
    expect(taken).toEqual({ count: 4, isClosed: true });
    expect(stats().liveTensors).toBeLessThanOrEqual(before);
  });

  test("throws an error in its place, and leaks nothing", async () => {
    const before = stats().liveTensors;
    const seen: number[] = [];
    const loop = async () => {
      for await (using y of workers.map(jobs.double, inputs([3, 1, -1, 2, 4, 5]))) seen.push(y.item());
    };
    await expectRejection(loop(), "ERR_PYTHON", /negative/);
    expect(seen).toEqual([6, 2]);
    expect(stats().liveTensors).toBeLessThanOrEqual(before);
  });

  test("yields while an async source waits, and stops on its signal", async () => {
    async function* stalled() {
      yield 1;
      await new Promise(() => {});
    }
    const controller = new AbortController();
    const results = workers.map(jobs.echo, stalled(), { signal: controller.signal });
    expect((await results.next()).value).toBe(1);
    const next = failureOf(results.next());
    controller.abort("enough");
    expect(await next).toBe("enough");
  });

  test("lets the event loop turn while it takes many items ahead", async () => {
    let hasTurned = false;
    function* untilTurn() {
      setImmediate(() => (hasTurned = true));
      for (let i = 0; i < 20_000 && !hasTurned; i++) yield i;
    }
    const results = await collect(workers.map(jobs.echo, untilTurn(), { ahead: 20_000 }));
    expect(results).toEqual(Array.from(results, (_, i) => i));
    expect(results.length).toBeLessThan(20_000);
  });

  test("throws the source's error after the results before it", async () => {
    async function* broken() {
      yield 1;
      throw new Error("no more");
    }
    const results = workers.map(jobs.echo, broken());
    expect((await results.next()).value).toBe(1);
    await expect(results.next()).rejects.toThrow("no more");
  });
});

describe("diagnostics", () => {
  async function expectReports(caller, busyCalls) {
    const reports = listen();
    const { path, open: release } = gate();
    const busy = Array.from({ length: busyCalls }, () => caller.call(`${JOBS}:wait`, [path]));
    const queued = caller.call(`${JOBS}:echo`, [new Float32Array(1000)]);
    // However long this takes, the first calls run and the last one queues for all of it.
    await setTimeout(0);
    const heldAt = performance.now();
    await setTimeout(50);
    const held = performance.now() - heldAt;
    release();
    using _ = await queued;
    const error = await failureOf(caller.call("math:sqrt", [-1]));
    await Promise.all(busy);
    await eventually(() => expect(reports).toHaveLength(busyCalls + 2));
    const of = (name) => reports.find(({ target }) => target.endsWith(name));
    expect(of("wait").runTime).toBeGreaterThan(held);
    expect(of("echo").queueTime).toBeGreaterThan(held);
    for (const bytes of [of("echo").sentBytes, of("echo").receivedBytes]) expect(Math.floor(bytes / 1000)).toBe(4);
    expect(of("echo")).not.toHaveProperty("error");
    expect(of("sqrt")).toMatchObject({ error, attempts: 1 });
    expect(caller.pids ?? [caller.pid]).toContain(of("echo").pid);
  }

  test("reports each call of a pool once", () => expectReports(workers, 2));

  test("reports each call of a plain worker once", async () => {
    await using py = await spawn({ python });
    await expectReports(py, 1);
  });
});
