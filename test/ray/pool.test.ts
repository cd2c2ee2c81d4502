import { once } from "node:events";
import { createServer } from "node:net";
import { PassThrough } from "node:stream";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { kwargs, stats, WorkerExitedError } from "../../src/index.js";
import { fixtures, rayPool } from "./support.js";

const patiently = { timeout: 60_000 };

describe("two workers, which only fit on different nodes", () => {
  let workers, jobs;
  let printed = "";
  beforeAll(async () => {
    const stdout = new PassThrough().on("data", (text) => (printed += text));
    const ray = { resources: { CPU: 5 } };
    workers = await rayPool({ size: 2, threads: 3, env: { GREETING: "hello" }, stdout, ray });
    jobs = await workers.import(new URL("jobs.py", fixtures));
  });
  afterAll(() => workers?.close());

  const onEach = (make) => Promise.all([make(), make()]);

  test("run a shipped copy of the code, with their resources and variables", async () => {
    const places = await onEach(() => jobs.describe());
    expect(new Set(places.map(({ node }) => node))).toEqual(new Set(["first", "second"]));
    for (const place of places) {
      expect(place.file).not.toContain(fileURLToPath(fixtures));
      const variables = { OMP_NUM_THREADS: "3", GREETING: "hello" };
      expect(place).toMatchObject({ factor: 3, resources: { CPU: 5 }, variables });
    }
  });

  test("print to the pool's stdout", async () => {
    await workers.call("builtins:print", ["from an actor"], { kwargs: { flush: true } });
    await expect.poll(() => printed, patiently).toContain("from an actor");
  });

  test("pass an object on through the store, as a copy that Node never sees", async () => {
    const size = 4 << 20;
    const total = (size * (size - 1)) / 2;
    const [a, b] = await onEach(() => jobs.Table(size));
    const [here, there] = [await a.node, await b.node];
    expect(here).not.toBe(there);
    const { copiedBytes } = stats();
    // More in all than the store holds.
    for (let round = 0; round < 10; round++) expect(await a.absorb(b)).toEqual([total + size, there, here]);
    expect(stats().copiedBytes).toBe(copiedBytes);
    expect(await b.total()).toBe(total);
    expect(await Promise.all([a.absorb(b), b.absorb(a)])).toEqual([
      [total + size, there, here],
      [total + size, here, there],
    ]);
    workers.release(a);
    workers.release(b);
  });

  test("pass on an array that was left as a handle, even if it is released at once", async () => {
    const [a, b] = await onEach(() => workers.call("numpy:arange", [4], { result: "handle" }));
    const adding = workers.call("numpy:add", [a, b]);
    workers.release(a);
    workers.release(b);
    using sum = await adding;
    expect(sum.toArray().map(Number)).toEqual([0, 2, 4, 6]);
  });

  test("refuse to pass on what cannot be pickled, and go on", async () => {
    const [a, b] = await onEach(() => jobs.Table(3));
    await expect(a.absorb(await b.lock())).rejects.toMatchObject({
      code: "ERR_VALUE",
      message: expect.stringContaining("cannot be pickled"),
    });
    expect(await Promise.all([a.total(), b.total()])).toEqual([3, 3]);
  });
});

test("a worker gets Ray's GPU, and is replaced when it crashes or ignores a cancel", async () => {
  await using workers = await rayPool({ gracePeriod: 200, ray: { resources: { GPU: 1 } } });
  const jobs = await workers.import("./jobs.py");
  const expected = { node: "second", resources: { GPU: 1 }, variables: { CUDA_VISIBLE_DEVICES: "0" } };
  expect(await jobs.describe()).toMatchObject(expected);
  await expect(jobs.crash()).rejects.toBeInstanceOf(WorkerExitedError);
  expect(await jobs.describe()).toMatchObject(expected);
  await expect(jobs.hold_the_gil(kwargs({}, { timeout: 1000 }))).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
  expect(await jobs.describe()).toMatchObject(expected);
  expect(await workers.stats()).toMatchObject({ restarts: 2 });
  // Every earlier pool has closed.
  await expect.poll(() => jobs.free("CPU"), patiently).toBe(15);
});

test("a pool that cannot fit is refused, with what the nodes have", async () => {
  await expect(rayPool({ size: 4, ray: { resources: { slot: 1 } } })).rejects.toMatchObject({
    code: "ERR_INVALID_ARGUMENT",
    message: expect.stringMatching(/room for 3 workers.*size is 4.*slot: 2/),
  });
});

test("an address with no cluster is refused", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const address = `127.0.0.1:${server.address().port}`;
  await once(server.close(), "close");
  await expect(rayPool({ ray: { address } })).rejects.toMatchObject({
    code: "ERR_CONNECT",
    message: expect.stringContaining(`No Ray cluster answers at ${address}`),
  });
});

test("an interpreter without Ray is told how to install it", async () => {
  const env = { PYTHONPATH: fileURLToPath(new URL("without_ray", fixtures)) };
  await expect(rayPool({ env })).rejects.toMatchObject({
    code: "ERR_MISSING_MODULE",
    message: expect.stringMatching(/lacks ray.*install.* ray/),
  });
});

test.each([
  [{ ray: { address: "" } }, "ERR_INVALID_ARGUMENT", "ray.address"],
  [{ ray: { resources: { GPU: -1 } } }, "ERR_INVALID_ARGUMENT", "ray.resources.GPU"],
  [{ ray: { resource: {} } }, "ERR_INVALID_ARGUMENT", "resource"],
  [{ ray: { runtimeEnv: { working_dir: "." } } }, "ERR_INVALID_ARGUMENT", "cwd"],
  [{ cudaVisibleDevices: [0] }, "ERR_UNSUPPORTED", "ray.resources.GPU"],
  [{ maxMemory: 1 << 30 }, "ERR_UNSUPPORTED", "maxMemory"],
])("%j is refused", async (options, code, text) => {
  await expect(rayPool(options)).rejects.toMatchObject({ code, message: expect.stringContaining(text) });
});
