// @module-tag slow
import { describe, expect, test } from "vitest";
import { capabilities, empty } from "../../src/index.js";
import { checkGpu } from "../../src/cli/doctor/gpu.js";
import { expectError, runProgram } from "../support.js";
import { control, driverEnv, driverTest, onHardware } from "./support.js";

test("capabilities() and doctor list the GPUs", async () => {
  const { cuda, cudaVersion, cudaReason, gpus } = capabilities();
  expect([cuda, cudaReason, gpus[0].device]).toEqual([true, null, "cuda:0"]);
  expect(cudaVersion).toMatch(/^\d\d\.\d+$/);
  expect(gpus[0].uuid).toMatch(/^GPU-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
  expect(await checkGpu()).toMatchObject({ status: "ok", message: expect.stringContaining(gpus[0].name) });
});

driverTest("doctor warns of a GPU that cannot be used", async () => {
  control("fail cuMemcpyHtoDAsync_v2 800");
  expect(await checkGpu()).toMatchObject({ status: "warning", message: expect.stringContaining("(800)") });
});

test("a tensor larger than the GPU is refused", () => {
  expectError(() => empty([2 ** 44], { device: "cuda:0" }), "ERR_OUT_OF_MEMORY", "cuda:0");
});

function outcomeOf(body: string, env = {}) {
  const source = `
    const failure = (error) => error.code + ": " + error.message;
    const device = "cuda:0";
    console.log(JSON.stringify(await (async () => { ${body} })()));`;
  return runProgram(source, env);
}

describe.concurrent("in a new process", () => {
  const WITHOUT = `
    const { capabilities } = await import("./dist/index.js");
    return [capabilities(), await T.ones([2]).toDevice(device).catch(failure)];`;

  test.for([
    [{ TENSORSPAN_CUDA_LIBRARY: "/nonexistent/libcuda.so.1" }, "names no CUDA driver"],
    [{ TENSORSPAN_CUDA_LIBRARY: "libm.so.6" }, "lacks cuInit"],
    [{ CUDA_VISIBLE_DEVICES: "" }, "finds no GPU"],
    ...(onHardware ? [] : [[driverEnv("fail cuInit 34"), "stub"]]),
  ] as [object, string][])("with %j there is no GPU, and the error says why", async ([env, reason]) => {
    const [found, error] = await outcomeOf(WITHOUT, env);
    expect(found).toMatchObject({ cuda: false, gpus: [], cudaReason: expect.stringContaining(reason) });
    expect(error).toBe(`ERR_NO_DEVICE: Cannot use cuda:0. ${found.cudaReason}`);
  });

  driverTest("a GPU without virtual memory or registration still works", async () => {
    const body = `return (await T.ones([2 ** 21], { device }).clone().toDevice("cpu")).sum().item();`;
    expect(await outcomeOf(body, driverEnv("attribute 102 0", "attribute 99 0"))).toBe(2 ** 21);
  });

  driverTest("a driver that lists virtual memory but refuses it still works", async () => {
    const body = `return (await T.ones([3], { device }).toDevice("cpu")).sum().item();`;
    expect(await outcomeOf(body, driverEnv("fail cuMemCreate 1"))).toBe(3);
  });

  driverTest("a full GPU first gets back the cache and what is unreachable, and then says so", async () => {
    const body = `
      const MiB = 2 ** 18;
      for (const size of [40, 20, 50, 10, 60]) T.empty([size * MiB], { device }).dispose();
      for (let i = 0; i < 5; i++) T.empty([40 * MiB], { device });
      const source = T.empty([24 * MiB]);
      for (let i = 0; i < 5; i++) await source.toDevice(device).then(() => {});
      const kept = T.empty([50 * MiB], { device });
      const error = await source.toDevice(device).catch(failure);
      kept.dispose();
      return [error, (await source.toDevice(device)).device];`;
    const [error, after] = await outcomeOf(body, driverEnv(`memory ${64 * 2 ** 20}`));
    expect(error).toMatch(
      /^ERR_OUT_OF_MEMORY: Cannot allocate 25165824 bytes on cuda:0: \d+ of its \d+ bytes are free/,
    );
    expect(after).toBe("cuda:0");
  });

  driverTest("forgotten tensors are collected long before the GPU is full", async () => {
    const body = `
      let most = 0;
      for (let i = 0; i < 100; i++) {
        T.empty([2 ** 24], { device });
        most = Math.max(most, T.stats().liveDeviceBytes);
      }
      return most;`;
    expect(await outcomeOf(body)).toBeLessThan(2 ** 31);
  });

  driverTest("the pool discards no page that is still pinned", async () => {
    const body = `
      const { setTimeout: sleep } = await import("node:timers/promises");
      const [pinned, other] = [T.ones([2 ** 22]), T.ones([2 ** 23])];
      await pinned.toDevice(device);
      T.dispose([pinned, other]);
      // It takes the first 4 of the 16 pinned MiB, and so keeps them all pinned.
      const kept = T.ones([2 ** 20]);
      while (T.stats().pooledBytes > 20 * 2 ** 20) await sleep(50);
      await sleep(200);
      return [T.stats().pooledBytes, kept.size];`;
    expect((await outcomeOf(body))[0]).toBeGreaterThanOrEqual(12 * 2 ** 20);
  });

  driverTest("a poisoned context settles every pending copy, and spares the other GPU", async () => {
    const body = `
      const source = T.ones([2 ** 21]);
      const errors = await Promise.all(Array.from({ length: 12 }, () => source.toDevice(device).catch(failure)));
      try { T.empty([1], { device }); } catch (error) { errors.push(failure(error)); }
      return [errors, (await T.ones([3], { device: "cuda:1" }).toDevice("cpu")).toArray()];`;
    const [errors, values] = await outcomeOf(body, driverEnv("fail cuStreamSynchronize 700 0 1"));
    expect(errors).toEqual(Array(13).fill(expect.stringMatching(/^ERR_CUDA: .*cuda:0.*ILLEGAL_ADDRESS.*restarted/)));
    expect(values).toEqual([1, 1, 1]);
  });

  test.for(["", "setTimeout(() => process.exit(0), 30);"])("Node exits with copies pending %j", async (ending) => {
    const body = `
      for (let i = 0; i < 8; i++) T.ones([2 ** 21]).toDevice(device).then((there) => there.toDevice("cpu"));
      ${ending}
      return "started";`;
    expect(await outcomeOf(body, driverEnv("slow 20"))).toBe("started");
  });

  test("a thread may be terminated with copies pending", async () => {
    const body = `
      const { Worker } = await import("node:worker_threads");
      const worker = new Worker(\`import("./dist/index.js").then((T) => {
        for (let i = 0; i < 8; i++) T.ones([2 ** 21]).toDevice("cuda:0");
        require("node:worker_threads").parentPort.postMessage(0);
      })\`, { eval: true, execArgv: [] });
      await new Promise((resolve) => worker.once("message", resolve));
      await worker.terminate();
      return [T.stats().liveDeviceBytes, (await T.ones([], { device }).toDevice("cpu")).item()];`;
    expect(await outcomeOf(body, driverEnv("slow 20"))).toEqual([0, 1]);
  });
});
