import { constants } from "node:buffer";
import { describe, expect, test } from "vitest";
import { empty, ones, stats, tensor, zeros } from "../../src/tensor/index.js";
import { collect, expectError, root, runProgram } from "../support.js";

const MiB = 2 ** 20;

describe("data", () => {
  test("is one array, which keeps its memory and values after dispose, until it is collected", async () => {
    await collect();
    const before = stats();
    const t = ones([MiB]);
    const holder = { part: t.data.subarray(1) };
    expect(t.data === t.data).toBe(true);
    t.dispose();
    t.dispose();
    await collect();
    zeros([MiB]).dispose();
    expect([holder.part.length, holder.part[0], holder.part.at(-1)]).toEqual([MiB - 1, 1, 1]);
    expect(stats()).toMatchObject({ liveTensors: before.liveTensors, liveBytes: before.liveBytes + 4 * MiB });
    holder.part = undefined;
    await expect.poll(() => collect().then(() => stats().liveBytes), { timeout: 10_000 }).toBe(before.liveBytes);
  });

  test("that was never taken leaves dispose to free the memory at once", async () => {
    await collect();
    const before = stats().liveBytes;
    ones([MiB]).dispose();
    expect(stats().liveBytes).toBe(before);
  });

  test("of one view is untouched by disposing another", () => {
    const whole = tensor([1, 2, 3]);
    const tail = whole.slice([1]).data;
    whole.data[2] = 9;
    whole.dispose();
    zeros([3]);
    expect([...tail]).toEqual([2, 9]);
  });

  test("stays valid after its tensor is collected, and is freed when it is collected too", async () => {
    await collect();
    const before = stats();
    const holder = { data: ones([MiB]).data };
    await collect();
    expect(stats().liveTensors).toBe(before.liveTensors);
    zeros([MiB]).dispose();
    expect(holder.data.every((value) => value === 1)).toBe(true);
    holder.data = undefined;
    await expect.poll(() => collect().then(() => stats().liveBytes), { timeout: 10_000 }).toBe(before.liveBytes);
  });

  test("keeps its memory after a byte stream has taken it over", async () => {
    const t = ones([MiB], { dtype: "uint8" });
    const original = t.data;
    const stream = new ReadableStream({ type: "bytes", start: (controller) => controller.enqueue(original) });
    const { value: moved } = await stream.getReader().read();
    expect([original.length, t.data.length]).toEqual([0, MiB]);
    t.dispose();
    await collect();
    zeros([MiB], { dtype: "uint8" }).dispose();
    expect([moved.length, moved[0], moved.at(-1)]).toEqual([MiB, 1, 1]);
  });

  test("is refused for a strided view, with the way out", () => {
    expectError(() => zeros([2, 3]).t().data, "ERR_SHAPE", "contiguous()");
    expect(zeros([0, 3]).t().data).toEqual(new Float32Array(0));
  });

  test.runIf(constants.MAX_LENGTH <= 2 ** 32)("is refused past Node's limit, but a part of the tensor has it", () => {
    using huge = empty([2 ** 32 + 8], { dtype: "uint8" });
    expectError(() => huge.data, "ERR_TOO_LARGE", "narrow()");
    using end = huge.narrow(0, -4, 4);
    end.data.set([1, 2, 3, 4]);
    using last = huge.get(2 ** 32 + 7);
    expect(last.item()).toBe(4);
  });
});

test("every use of a disposed tensor is a clear error, and its description remains", () => {
  const t = ones([1, 1]);
  t.dispose();
  const methods = "toArray item clone share contiguous flatten squeeze get slice t toDLPack toJSON".split(" ");
  const uses = [() => t.data, () => t.astype("int8"), () => t.reshape([1]), ...methods.map((name) => () => t[name]())];
  for (const use of uses) expectError(use, "ERR_DISPOSED", "float32[1, 1]");
  expect([t.shape, t.dtype, t.isDisposed]).toEqual([[1, 1], "float32", true]);
});

describe("the collector", () => {
  test("is not started by reading the data of large tensors", async () => {
    const external = await runProgram(`
      const views = Array.from({ length: 8 }, () => T.empty([2 ** 20])).map((t) => t.get());
      const before = process.memoryUsage().external;
      const arrays = views.map((view) => view.data);
      console.log(process.memoryUsage().external - before);
    `);
    expect(external).toBeLessThan(MiB);
  });

  test("keeps the memory of a buffer that was transferred, until that is collected", async () => {
    const [first, held, after] = await runProgram(`
      import { setFlagsFromString } from "node:v8";
      import { runInNewContext } from "node:vm";
      setFlagsFromString("--expose-gc");
      const t = T.ones([2 ** 20]);
      let moved = new Float32Array(structuredClone(t.data.buffer, { transfer: [t.data.buffer] }));
      t.dispose();
      T.zeros([2 ** 20]).dispose();
      const seen = [moved[0], T.stats().liveBytes];
      moved = undefined;
      for (let i = 0; i < 500 && T.stats().liveBytes > 0; i++) {
        runInNewContext("gc")();
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      console.log(JSON.stringify([...seen, T.stats().liveBytes]));
    `);
    expect([first, held, after]).toEqual([1, 4 * MiB, 0]);
  });

  // V8 sweeps buffers and marks on its own threads, whose timing keeps one buffer more in about one process of five.
  test.each([
    ["pool memory", "T.empty([2 ** 24])"],
    ["a view that outlives its base", "T.scope(() => T.empty([2 ** 14, 2 ** 10]).get(0))"],
  ])(
    "gets back the data of disposed tensors with no full collection and no flag: %s",
    { retry: 3 },
    async (_, make) => {
      const { median, full, exposed } = await runProgram(`
      import { GCProfiler } from "node:v8";
      import { runInNewContext } from "node:vm";
      const turn = () => {
        const t = ${make};
        t.data[0] = 1;
        t.dispose();
        return T.stats().liveBytes;
      };
      for (let i = 0; i < 20; i++) turn();
      const profiler = new GCProfiler();
      profiler.start();
      const median = Array.from({ length: 500 }, turn).sort((a, b) => a - b)[250];
      const full = profiler.stop().statistics.filter((each) => each.gcType === "MarkSweepCompact").length;
      console.log(JSON.stringify({ median, full, exposed: runInNewContext("typeof gc") }));
    `);
      expect(median).toBeLessThanOrEqual(4 * 64 * MiB);
      expect(full).toBeLessThan(10);
      expect(exposed).toBe("undefined");
    },
  );

  test("is not run for views of a tensor that is still held", async () => {
    const collections = await runProgram(`
      import { GCProfiler } from "node:v8";
      const base = T.empty([2 ** 14, 2 ** 10]);
      const profiler = new GCProfiler();
      profiler.start();
      for (let i = 0; i < 2000; i++) {
        const row = base.get(i);
        row.data[0] = 1;
        row.dispose();
      }
      console.log(profiler.stop().statistics.length);
    `);
    expect(collections).toBeLessThan(20);
  });

  test("gets back data that lived long, once the program is at rest", async () => {
    const left = await runProgram(`
      const held = [];
      function take() {
        const t = T.empty([2 ** 22]);
        held.push(t.data);
        t.dispose();
      }
      for (let i = 0; i < 12; i++) take();
      // A collection that V8 has under way could free some, and leave too little to be worth another.
      (await import("node:v8")).setFlagsFromString("--expose-gc");
      (await import("node:vm")).runInNewContext("gc")();
      held.length = 0;
      // V8's own idle collection comes after 8 s.
      for (let i = 0; i < 100 && T.stats().liveBytes > 0; i++) await new Promise((resolve) => setTimeout(resolve, 50));
      console.log(T.stats().liveBytes);
    `);
    expect(left).toBe(0);
  });

  test("frees small views in a loop that never yields", async () => {
    const live = await runProgram(`
      const base = T.zeros([4]);
      for (let i = 0; i < 1e6; i++) base.get(0);
      console.log(T.stats().liveTensors);
    `);
    expect(live).toBeLessThan(400_000);
  });

  test("is not run over and over by large tensors that are disposed, or by views of them", async () => {
    const collections = await runProgram(`
      import { GCProfiler } from "node:v8";
      const profiler = new GCProfiler();
      profiler.start();
      for (let i = 0; i < 2000; i++) {
        T.zeros([1]).dispose();
        const large = T.empty([i % 100 ? 2 ** 24 : 2 ** 28]);
        large.slice([1]).dispose();
        large.dispose();
      }
      console.log(profiler.stop().statistics.filter((each) => each.gcType === "MarkSweepCompact").length);
    `);
    expect(collections).toBeLessThan(5);
  });
});

test("a worker thread's tensors are freed when it ends or is terminated mid-call", async () => {
  const thread = `
    const { parentPort, workerData: spin } = require("node:worker_threads");
    const T = require("tsx/cjs/api").require(${JSON.stringify(`${root}src/tensor/index.ts`)}, __filename);
    globalThis.held = [T.ones([1 << 20]), T.ones([1 << 20]).data, T.ones([1 << 20]).toDLPack()];
    parentPort.postMessage(T.stats().liveBytes);
    while (spin) {
      T.fromDLPack(T.ones([64, 64]).t().astype("int8").toDLPack()).data;
      try { T.empty([2 ** 40, 2 ** 40]); } catch {}
    }
  `;
  const { during, after } = await runProgram(`
    import { once } from "node:events";
    import { Worker } from "node:worker_threads";
    const during = await Promise.all([false, true, true, true].map(async (spin) => {
      const worker = new Worker(${JSON.stringify(thread)}, { eval: true, execArgv: [], workerData: spin });
      const exited = once(worker, "exit");
      const [bytes] = await once(worker, "message");
      if (spin) setTimeout(() => worker.terminate(), 50);
      await exited;
      return bytes;
    }));
    console.log(JSON.stringify({ during, after: T.stats().liveBytes }));
  `);
  expect(Math.min(...during)).toBeGreaterThanOrEqual(12 * MiB);
  expect(after).toBe(0);
});
