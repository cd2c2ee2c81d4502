// @module-tag slow
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { pool, rand, scope, spawn, stats, tensor, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { Capture, eventually, MiB, temporaryFolder } from "../process/support.js";
import { numpyWheel, start } from "./support.js";

const stdout = new Capture();
let py, jobs;
beforeAll(async () => {
  py = await start({ stdout, gracePeriod: 1000, env: { GREETING: "hello" } });
  jobs = await py.import(new URL("jobs.py", import.meta.url));
});
afterAll(() => py?.close());

/** Aborts the call from its callback, once that has been answered. */
function cancelOnceStarted(name, worker = py) {
  const controller = new AbortController();
  const started = () => void setTimeout(() => controller.abort("stop"), 3);
  return expect(worker.call(`./jobs.py:${name}`, [started], { signal: controller.signal })).rejects.toBe("stop");
}

test("a tensor arrives with its shape, its dtype and a memoryview, and one can be made", () =>
  scope(async () => {
    const column = tensor([[1], [2]], { dtype: "int32" });
    expect(await jobs.describe(column)).toEqual([true, "int32", [2, 1], [1, 2], [[1], [2]]]);
    const made = await jobs.make();
    expect([made.dtype, made.toArray()]).toEqual(["int16", [[1], [-2]]]);
    expect((await py.call("tensorspan:zeros", [2, "uint8"])).toArray()).toEqual([0, 0]);
    expect((await py.call("tensorspan:share", [column])).toArray()).toEqual([[1], [2]]);
    await expectRejection(py.call("tensorspan:Tensor", [[2], "int16", Buffer.alloc(3)]), "ERR_SHAPE", /4 bytes.* 3/);
  }));

test("each side counts one copy each way", () =>
  scope(async () => {
    const x = zeros([1000]);
    const [here, there] = [stats(), await py.stats()];
    await py.call("builtins:list", [[x]]);
    expect(stats().copiedBytes - here.copiedBytes).toBe(8000);
    expect((await py.stats()).copiedBytes - there.copiedBytes).toBe(8000);
  }));

test("what Pyodide cannot take is refused with the reason", () =>
  scope(async () => {
    await expectRejection(jobs.describe(zeros([1]).broadcastTo([2 ** 29])), "ERR_TOO_LARGE", /2147483647 bytes/);
    await expectRejection(py.call("builtins:id", [zeros([1])], { arrays: "torch" }), "ERR_UNSUPPORTED", /no torch/);
    const pieces = Array(2 ** 14).fill(Buffer.alloc(2 ** 15));
    await expectRejection(py.call("builtins:len", [pieces]), "ERR_TOO_LARGE", /536870912/);
    await expectRejection(py.call("tensorspan:zeros", [2 ** 29]), "ERR_TOO_LARGE", /2147483647/);
    await expectRejection(py.call("tensorspan:load", ["x.npy"]), "ERR_UNSUPPORTED", /tensorspan.load needs/);
    const quantized = py.call("tensorspan:QuantizedTensor", ["q8_0", [32], zeros([34], { dtype: "uint8" })]);
    await expectRejection(quantized, "ERR_UNSUPPORTED", /needs tensorspan's native extension/);
  }));

test("tensors and callbacks survive the growth of the heap", () =>
  scope(async () => {
    const before = await jobs.heap_size();
    const [same, answer] = await jobs.grow(tensor([1, 2, 3]), 64 * MiB, (x) => x.mul(2));
    expect(await jobs.heap_size()).toBeGreaterThan(before + 64 * MiB);
    expect([...same.data, ...answer.data]).toEqual([1, 2, 3, 2, 4, 6]);
  }));

test("the heap stops short of 2 GiB, past which Pyodide would copy the wrong bytes", () =>
  scope(async () => {
    const blocks = await jobs.fill_heap();
    expect(await jobs.heap_size()).toBeGreaterThan(1800 * MiB);
    expect(await jobs.heap_size()).toBeLessThan(2048 * MiB);
    await expectRejection(jobs.describe(zeros([32 * MiB])), "ERR_OUT_OF_MEMORY", /no room/);
    await jobs.free([blocks.pop()]);
    const x = rand([4 * MiB]);
    const [back] = await py.call("builtins:list", [[x]]);
    expect(back.sub(x).abs().sum().item()).toBe(0);
    await jobs.free(blocks);
  }));

test("deep recursion in C is an exception", () =>
  expectRejection(py.call("json:loads", ["[".repeat(1_000_000)]), "ERR_PYTHON", /RecursionError/));

test("no interrupt of a loop is lost", async () => {
  // Pyodide's own buffer loses about 3 in 100.
  for (let i = 0; i < 300; i++) await cancelOnceStarted("spin");
  expect(await jobs.log).toHaveLength(300);
});

test("asyncio.run works and can be cancelled", async () => {
  await cancelOnceStarted("sleep_in_own_loop");
  expect(await jobs.run_own_loop()).toBe(4);
});

test("a coroutine's callback can await another coroutine", async () => {
  expect(await jobs.through(() => jobs.doubled(3))).toBe(12);
});

test("output arrives while the call runs, and env is applied", async () => {
  const controller = new AbortController();
  const call = py.call("./jobs.py:talk_and_wait", [], { signal: controller.signal });
  await eventually(() => expect(stdout.text).toBe("early é"));
  controller.abort("stop");
  await expect(call).rejects.toBe("stop");
  expect(await py.call("os:getenv", ["GREETING"])).toBe("hello");
});

test("a call that ignores its cancel ends the thread after the grace period", async () => {
  await cancelOnceStarted("stuck");
  await expectRejection(jobs.make(), "ERR_WORKER_EXITED", /stuck was still running 1000 ms after it was cancelled/);
});

test("with NumPy's wheel, tensors are its arrays; close runs exit handlers", { tags: "network" }, () =>
  scope(async () => {
    await using worker = await start({ packages: [await numpyWheel()] });
    const x = tensor([[1, 2, 3]], { dtype: "int64" });
    expect((await worker.call("numpy:add", [x, x])).toArray()).toEqual([[2n, 4n, 6n]]);
    expect(await worker.call("builtins:repr", [tensor([1.5])])).toBe("array([1.5], dtype=float32)");
    expect(await worker.call("builtins:repr", [zeros([1], { dtype: "bfloat16" })])).toMatch(/^tensorspan.Tensor/);
    const evaluate = (source) => worker.call("builtins:eval", [source]);
    await worker.call("builtins:exec", ["import numpy as np"]);
    expect((await evaluate("np.arange(4, dtype='>i2').reshape(2, 2).T[::-1]")).toArray().flat()).toEqual([1, 3, 0, 2]);
    expect((await evaluate("np.array(True)")).toArray()).toBe(true);
    expect((await worker.call("numpy:negative", [zeros([0, 2])])).shape).toEqual([0, 2]);
    expect(await worker.repr(await evaluate("np.array(['a'])"))).toBe("array(['a'], dtype='<U1')");

    const path = join(temporaryFolder(), "left.txt");
    await worker.call("./jobs.py:leave_work", [path]);
    await worker.close();
    expect(readFileSync(path, "utf8")).toBe("at exit");
  }),
);

test("a pool replaces a worker that exits, and a fatal error leaves Node well", async () => {
  await using workers = await pool({ runtime: "pyodide", size: 1, stdout: "ignore", stderr: "ignore" });
  const exit = await expectRejection(workers.call("os:_exit", [3]), "ERR_WORKER_EXITED");
  expect(exit.exitCode).toBe(3);
  expect(await workers.call("operator:add", [1, 2])).toBe(3);
  await expectRejection(workers.call("os:abort"), "ERR_WORKER_EXITED", /exited with code 1/);
  await workers.close({ timeout: 0 });
  expect(process.exitCode).toBeUndefined();
});

test.each([
  [{ python: "python3" }, /^python does not go with/],
  [{ transport: "ring" }, /^transport does not go with/],
  [{ sharedAllocator: true }, /^sharedAllocator does not go with/],
  [{ arrays: "torch" }, /arrays/],
  [{ packages: ["numpy>=2"] }, /packages\[0\].*no version/],
  [{ packages: ["./absent-1-py3-none-any.whl"] }, /a wheel that exists/],
  [{ runtime: "pypy" }, /runtime/],
])("spawn refuses %j", (options, message) => expectRejection(start(options), "ERR_INVALID_ARGUMENT", message));

test.each([{ threads: 2 }, { maxMemory: 1 }, { cudaVisibleDevices: [0] }])("pool refuses %j", (options) =>
  expectRejection(pool({ runtime: "pyodide", ...options }), "ERR_INVALID_ARGUMENT", Object.keys(options)[0]),
);

test("a start that takes too long is ended", () =>
  expectRejection(spawn({ runtime: "pyodide", startTimeout: 0 }), "ERR_TIMEOUT", /startTimeout/));

test("a wheel that does not load fails the start, by name", async () => {
  const wheel = join(temporaryFolder(), "broken-1.0-py3-none-any.whl");
  writeFileSync(wheel, "no archive");
  await expectRejection(start({ packages: [wheel] }), "ERR_SETUP", /broken/);
});
