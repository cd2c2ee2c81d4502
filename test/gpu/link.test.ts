import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { capabilities, connect, fromDLPack, pool, save, scope, spawn, stats, tensor, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { freshName } from "../connect/support.js";
import { eventually, isRunning, python, temporaryFolder } from "../process/support.js";
import { control, counters, driverEnv, driverTest, hardwareTest, onHardware, standInDir } from "./support.js";

const fixtures = fileURLToPath(new URL("fixtures", import.meta.url));
const device = "cuda:0";
const onGpu = (values) => tensor(values, { device });

async function read(source) {
  using copy = await source.toDevice("cpu");
  return copy.toArray();
}

function optionsFor(library, env = {}) {
  return { python, env: { PYTHONPATH: `${standInDir}:${fixtures}`, LINK_LIBRARY: library, ...env } };
}

const job = (py, name, ...args) => py.call(`link_jobs:${name}`, args);
const copiesOf = async (py) => (await py.stats()).copies;

describe.each(onHardware ? ["stand-in", "torch"] : ["stand-in"])("device tensors with %s", (library) => {
  let a, b;
  beforeAll(async () => {
    [a, b] = await Promise.all([spawn(optionsFor(library)), spawn({ ...optionsFor(library), transport: "zeromq" })]);
  });
  afterAll(() => Promise.all([a.close(), b.close()]));

  async function start(env = {}) {
    const py = await spawn(optionsFor(library, env));
    onTestFinished(() => py.close());
    return py;
  }

  /** Every case must leave no device memory behind, here or in the shared workers. */
  function clean(body) {
    return async () => {
      await scope(body);
      await Promise.all([job(a, "forget"), job(b, "forget")]);
      await eventually(async () => {
        expect(stats().liveDeviceBytes).toBe(0);
        for (const py of [a, b]) expect(await job(py, "live_arrays")).toBe(0);
        for (const py of [a, b]) expect((await py.stats()).liveDeviceBytes).toBe(0);
      });
    };
  }

  driverTest("load no driver until one crosses", async () => {
    using total = await a.call("numpy:cumsum", [new Float32Array([1, 2])]);
    expect(total.toArray()).toEqual([1, 3]);
    expect(readFileSync(`/proc/${a.pid}/maps`, "utf8")).not.toContain("libtest_driver");
  });

  test(
    "are the same memory in a worker, whose queued writes are done before any reply",
    clean(async () => {
      for (const py of [a, b]) {
        const x = onGpu([1, 2]);
        const before = await copiesOf(py);
        expect(await job(py, "describe", x)).toEqual([true, 0, [1, 2]]);
        await job(py, "fill", x, [3, 4]);
        expect(await read(x)).toEqual([3, 4]);
        await expectRejection(job(py, "fill_and_fail", x, [5, 6]), "ERR_PYTHON");
        expect(await read(x)).toEqual([5, 6]);
        await job(py, "keep", x);
        await job(py, "fill_kept", [7, 8]);
        expect(await read(x)).toEqual([7, 8]);
        expect(await job(py, "fill_and_tell", x, [9, 0], () => read(x))).toEqual([9, 0]);
        expect(await copiesOf(py)).toBe(before);
      }
    }),
  );

  test(
    "come back as views of what was lent, and stay valid in a worker that keeps them",
    clean(async () => {
      const x = onGpu([
        [1, 2],
        [3, 4],
      ]);
      const before = await copiesOf(a);
      const [row, flipped] = await job(a, "views", x);
      expect([row.device, flipped.strides, await copiesOf(a)]).toEqual([device, [1, 2], before]);
      await job(b, "fill", row, [7, 8]);
      expect((await read(flipped)).flat()).toEqual([1, 7, 2, 8]);
      await job(b, "keep", row);
      for (const each of [x, row, flipped]) each.dispose();
      onGpu([0, 0, 0, 0]);
      expect(await job(b, "describe_kept")).toEqual([true, 0, [7, 8]]);
    }),
  );

  test(
    "are handed over when Python lets go, and pass to another worker and back with no copy",
    clean(async () => {
      const before = [stats().copies, await copiesOf(a), await copiesOf(b)];
      const x = await job(a, "make", [1, 2, 3]);
      expect([x.device, x.isShared, await job(a, "live_arrays")]).toEqual([device, true, 1]);
      await job(a, "empty_cache");
      await job(b, "fill", x, [4, 5, 6]);
      expect(await job(a, "describe", await job(b, "as_tensor", x))).toEqual([true, 0, [4, 5, 6]]);
      expect([stats().copies, await copiesOf(a), await copiesOf(b)]).toEqual(before);
      x.dispose();
    }),
  );

  test(
    "are copied once when Python still has them",
    clean(async () => {
      const before = await copiesOf(a);
      const x = await job(a, "make_and_keep", [1, 2]);
      await job(a, "fill_kept", [3, 4]);
      expect([await read(x), await copiesOf(a)]).toEqual([[1, 2], before + 1]);
    }),
  );

  test.each([true, false])("stay aliases within one result (exportable: %s)", (exportable) =>
    clean(async () => {
      const env = { PYTORCH_CUDA_ALLOC_CONF: "expandable_segments:True" };
      const py = exportable || library !== "torch" ? a : await start(env);
      const before = await copiesOf(py);
      const [head, tail] = await job(py, "make_views", [1, 2, 3, 4], exportable);
      await job(b, "fill", tail, [8, 9]);
      expect([await read(head), await copiesOf(py)]).toEqual([[1, 2, 8], before + (exportable ? 0 : 1)]);
    })(),
  );

  test(
    "cross when they are empty",
    clean(async () => {
      expect(await job(a, "as_tensor", zeros([0, 3], { device }))).toMatchObject({ device, shape: [0, 3] });
      expect(await job(a, "make", [])).toMatchObject({ device, shape: [0] });
    }),
  );

  test(
    "are refused to NumPy where it is asked for",
    clean(async () => {
      const x = onGpu([1]);
      await expectRejection(job(a, "as_numpy", x), "ERR_DEVICE", /args\[0\].*NumPy cannot hold a tensor on cuda:0/);
      await expectRejection(a.call("link_jobs:describe", [x], { arrays: "numpy" }), "ERR_DEVICE");
      expect(await job(a, "as_either", x)).toEqual(["Tensor", device]);
    }),
  );

  test(
    "go through a capsule as the same memory",
    clean(async () => {
      const x = onGpu([1, 2]);
      const back = fromDLPack(x.toDLPack());
      await job(a, "fill", back, [3, 4]);
      expect([back.device, await read(x)]).toEqual([device, [3, 4]]);
    }),
  );

  test(
    "outlive a worker that is closed, whose process ends with the last of them",
    clean(async () => {
      const maker = await start();
      const x = await job(maker, "make", [1, 2]);
      await job(b, "keep", x);
      await maker.close();
      expect(await read(x)).toEqual([1, 2]);
      x.dispose();
      expect(await job(b, "describe_kept")).toEqual([true, 0, [1, 2]]);
      await job(b, "forget");
      await eventually(() => expect(isRunning(maker.pid)).toBe(false));
    }),
  );

  test(
    "that cannot be exported are copied once, and stay valid in another worker when their maker has ended",
    clean(async () => {
      const maker = await start({ PYTORCH_CUDA_ALLOC_CONF: "expandable_segments:True" });
      const [head, tail] = await job(maker, "make_views", [1, 2, 3, 4], false);
      await job(b, "keep", tail);
      expect(await copiesOf(maker)).toBe(1);
      await maker.close();
      await eventually(() => expect(isRunning(maker.pid)).toBe(false));
      expect([await read(head), await job(b, "describe_kept")]).toEqual([
        [1, 2, 3],
        [true, 0, [3, 4]],
      ]);
    }),
  );

  test.each([false, true])("do not keep a closed worker for a reply that was lost (others held: %s)", (holds) =>
    clean(async () => {
      const maker = await spawn({ ...optionsFor(library), transport: "zeromq", gracePeriod: Infinity });
      const x = holds ? await job(maker, "make", [1, 2]) : undefined;
      await job(maker, "lose_reply");
      await maker.close();
      if (x) expect(await read(x)).toEqual([1, 2]);
      x?.dispose();
      await eventually(() => expect(isRunning(maker.pid)).toBe(false));
    })(),
  );

  test(
    "end a closed worker's children with it",
    clean(async () => {
      const maker = await start();
      const x = await job(maker, "make", [1, 2]);
      const child = await job(maker, "start_child");
      await maker.close();
      x.dispose();
      await eventually(() => expect([maker.pid, child].some(isRunning)).toBe(false));
    }),
  );

  driverTest(
    "are not reused while a graph's capture keeps the driver from waiting",
    clean(async () => {
      const x = onGpu([1, 2]);
      const before = counters().cuCtxSynchronize;
      control("fail cuCtxSynchronize 900 1 1000000");
      fromDLPack(x.toDLPack()).dispose();
      x.dispose();
      await eventually(() => expect(counters().cuCtxSynchronize).toBeGreaterThan(before + 4));
      expect(stats().liveDeviceBytes).toBeGreaterThan(0);
      control("reset");
    }),
  );

  test(
    "outlive a worker that a pool recycles",
    clean(async () => {
      await using workers = await pool({ ...optionsFor(library), size: 1, maxCalls: 1 });
      const x = await job(workers, "make", [1, 2]);
      expect(await job(workers, "describe", x)).toEqual([true, 0, [1, 2]]);
    }),
  );

  test(
    "are stacked and split on their device by a batched function",
    clean(async () => {
      await using workers = await pool({ ...optionsFor(library), size: 1 });
      const echo = workers.batched("link_jobs:echo_batch");
      const rows = await Promise.all([onGpu([1, 2]), tensor([3, 4]), onGpu([5, 6])].map(echo));
      expect(rows.map((row) => row.device)).toEqual([device, "cpu", device]);
      expect((await Promise.all(rows.map(read))).flat()).toEqual([1, 2, 3, 4, 5, 6]);
    }),
  );

  test(
    "fail clearly if handed over by a worker that is killed, and stay valid if copied",
    clean(async () => {
      const maker = await start();
      const [lost, copied] = [await job(maker, "make", [1, 2]), await job(maker, "make_and_keep", [3, 4])];
      await job(maker, "keep", onGpu([5]));
      await job(b, "keep", lost);
      const path = join(temporaryFolder(), "go");
      const running = job(a, "wait_for", path, lost);
      await eventually(() => expect(existsSync(`${path}.started`)).toBe(true));
      process.kill(maker.pid, "SIGKILL");
      await eventually(() => expectRejection(job(maker, "forget"), "ERR_WORKER_EXITED"));
      writeFileSync(path, "");

      await expectRejection(running, "ERR_CUDA", /was lost/);
      await expectRejection(read(lost), "ERR_CUDA", /was lost/);
      await expectRejection(job(a, "describe", lost), "ERR_CUDA", /was lost/);
      for (const view of [lost, lost.broadcastTo([2, 2])]) {
        await expectRejection(save(`${path}.safetensors`, { view }), "ERR_CUDA", /was lost/);
      }
      expect(() => lost.toDLPack()).toThrow(/was lost/);
      await expectRejection(b.call("os:getpid"), "ERR_CUDA", /until Python has dropped/);
      await expectRejection(job(b, "forget"), "ERR_CUDA");
      for (const py of [a, b]) expect(await job(py, "describe", copied)).toEqual([true, 0, [3, 4]]);
    }),
  );

  test(
    "cross a connection both ways, and outlive it",
    clean(async () => {
      const name = freshName();
      await job(a, "serve", name);
      const client = await connect(name);
      const lent = onGpu([1, 2]);
      await job(client, "fill", lent, [3, 4]);
      const made = await job(client, "make", [5, 6]);
      await job(client, "keep", lent);
      await client.close();
      lent.dispose();
      onGpu([0, 0]);
      expect(await job(a, "describe_kept")).toEqual([true, 0, [3, 4]]);
      for (const py of [a, b]) expect(await job(py, "describe", made)).toEqual([true, 0, [5, 6]]);
    }),
  );

  test.runIf(capabilities().gpus.length > 1)(
    "are matched to devices by UUID",
    clean(async () => {
      const py = await start({ CUDA_VISIBLE_DEVICES: onHardware ? capabilities().gpus[1].uuid : "1" });
      await expectRejection(job(py, "describe", onGpu([1])), "ERR_NO_DEVICE", /CUDA_VISIBLE_DEVICES/);
      expect(await job(py, "describe", tensor([2], { device: "cuda:1" }))).toEqual([true, 0, [2]]);
      expect((await job(py, "make", [3])).device).toBe("cuda:1");
      const second = await job(a, "make", [4], 1);
      expect([second.device, await job(py, "describe", second)]).toEqual(["cuda:1", [true, 0, [4]]]);
    }),
  );

  driverTest(
    "are mapped once, and unmapped when their maker frees the memory",
    clean(async () => {
      const x = zeros([2 ** 24], { device });
      await job(b, "address_of", x);
      const before = counters(b.pid);
      for (let i = 0; i < 3; i++) await job(b, "address_of", x);
      expect(counters(b.pid).cuMemMap).toBe(before.cuMemMap);
      x.dispose();
      // Running out of memory empties the cache.
      control("memory 1");
      expect(() => zeros([2 ** 26], { device })).toThrow(/Cannot allocate/);
      await eventually(() => expect(counters(b.pid).imports).toBe(0));
    }),
  );

  driverTest(
    "cross from a process with no virtual memory",
    clean(async () => {
      const py = await start(driverEnv("attribute 102 0"));
      const made = await job(py, "make_and_keep", [1, 2]);
      expect(await job(b, "describe", made)).toEqual([true, 0, [1, 2]]);
      await job(py, "fill", made, [3, 4]);
      expect(await read(made)).toEqual([3, 4]);
    }),
  );

  driverTest(
    "fail their calls in a worker whose context is poisoned, which goes on",
    clean(async () => {
      const py = await start();
      const x = onGpu([1]);
      await job(py, "address_of", x);
      control("fail cuCtxSynchronize 700", py.pid);
      await expectRejection(job(py, "address_of", x), "ERR_CUDA", /context of cuda:0 has failed/);
      await expectRejection(job(py, "describe", x), "ERR_CUDA", /context of cuda:0 has failed/);
      await eventually(async () => expect(await py.call("os:getpid")).toBe(py.pid));
    }),
  );
});

driverTest("a PyTorch that cannot use CUDA says so", { tags: "slow" }, async () => {
  await using py = await spawn({ python });
  using x = onGpu([1]);
  await py.call("builtins:exec", ["import torch; torch.cuda.is_available = lambda: False"]);
  await expectRejection(py.call("builtins:len", [x]), "ERR_NO_DEVICE", /PyTorch .* cannot use CUDA/);
});

hardwareTest("PyTorch takes and gives every kind of CUDA tensor", async () => {
  await using py = await spawn({ python });
  await py.call("builtins:exec", ["import torch"]);
  const run = (source, x) => py.call("builtins:eval", [source, null, { x }]);
  await scope(async () => {
    const x = onGpu([1, 2]);
    expect(await read(await run("x.bfloat16() * 2", x))).toEqual([2, 4]);
    expect(await read(await run("x.clone().requires_grad_() * 3", x))).toEqual([3, 6]);
    expect(await read(await run("torch.complex(x, x).conj().imag", x))).toEqual([-1, -2]);
    expect(await read(await run("x.sum()", x))).toBe(3);
    expect((await run("x.cpu()", x)).device).toBe("cpu");
    await expectRejection(run("x.to_sparse()", x), "ERR_UNSUPPORTED");
  });
});

// Last, since a context stays poisoned.
driverTest("a poisoned host fails only the calls that have device tensors", async () => {
  await using py = await spawn(optionsFor("stand-in"));
  using x = onGpu([1]);
  control("poison 700");
  await expectRejection(job(py, "make", [1]), "ERR_CUDA", /context of cuda:0 has failed/);
  await expectRejection(job(py, "describe", x), "ERR_CUDA", /context of cuda:0 has failed/);
  await eventually(async () => expect(await job(py, "live_arrays")).toBe(0));
});
