import { describe, expect, test } from "vitest";
import { capabilities, empty, load, ones, rand, randn, save, scope, stats, tensor, zeros } from "../../src/index.js";
import { expectRejection, pathTo } from "../checkpoint/support.js";
import { eventually, MiB } from "../process/support.js";
import { collect, expectError } from "../support.js";
import { control, counters, driverTest } from "./support.js";

const device = "cuda:0";

function counting(...shape: number[]) {
  const result = empty(shape, { dtype: "int32" });
  const { data } = result;
  for (let i = 0; i < data.length; i++) data[i] = i;
  return result;
}

async function expectSame(actual, expected) {
  const [a, b] = [(await actual.toDevice("cpu")).contiguous(), expected.contiguous()];
  expect([a.dtype, a.shape]).toEqual([b.dtype, b.shape]);
  expect(Buffer.from(a.data.buffer).equals(Buffer.from(b.data.buffer))).toBe(true);
}

const scoped = (body) => () =>
  scope(async () => {
    await body();
  });

// It comes first, since later tests leave pinned pages in the pool.
driverTest(
  "copies work when the driver pins nothing",
  scoped(async () => {
    control("fail cuMemHostRegister_v2 801");
    control("fail cuMemHostAlloc 2");
    const before = counters().cuMemcpyDtoHAsync_v2;
    const source = counting(20 * MiB);
    await expectSame(await source.toDevice(device), source);
    expect(counters().cuMemcpyDtoHAsync_v2 - before).toBe(20);
  }),
);

test.each([[[]], [[0, 3]], [[7]], [[MiB - 1]], [[MiB + 1]], [[17 * MiB + 3]]])(
  "a tensor of shape %j goes to a GPU and back, one counted copy each way",
  (shape) =>
    scope(async () => {
      const source = counting(...shape);
      const before = stats();
      const moved = await source.toDevice("cuda");
      expect([moved.device, moved.shape, moved.isShared]).toEqual([device, shape, true]);
      expect(stats().liveDeviceBytes - before.liveDeviceBytes).toBe(source.byteLength);
      await expectSame(moved, source);
      expect(stats().copiedBytes - before.copiedBytes).toBe(2 * source.byteLength);
    }),
);

describe.each([
  ["a transpose", (t) => t.permute([2, 0, 1])],
  ["a column", (t) => t.slice(null, null, 5)],
  ["distant rows", (t) => t.slice(null, [0, null, 100], [3, 9])],
  ["long runs", (t) => t.slice(null, [1, 200])],
  ["every other element", (t) => t.flatten().slice([1, null, 2])],
  ["a reversal", (t) => t.slice([null, null, -1], [5, 50], [null, null, -3])],
  ["a broadcast", (t) => t.slice(1, [0, 1]).broadcastTo([2, 5, 1100])],
  ["one element", (t) => t.get(2, 3, 4)],
])("%s", (_, view) => {
  test(
    "keeps its values up, down and within a GPU",
    scoped(async () => {
      const source = counting(4, 520, 1100);
      const expected = view(source).contiguous();
      const there = view(await source.toDevice(device));
      await expectSame(there, expected);
      await expectSame(await view(source).toDevice(device), expected);
      const copy = there.clone();
      expect([copy.device, copy.isContiguous]).toEqual([device, true]);
      await expectSame(copy, expected);
    }),
  );
});

test.runIf(capabilities().gpus.length > 1)(
  "a tensor goes from one GPU to another",
  scoped(async () => {
    const source = counting(300, 200);
    const first = await source.toDevice(device);
    const second = await first.toDevice("cuda:1");
    expect(second.device).toBe("cuda:1");
    await expectSame(second, source);
    await expectSame(await second.t().toDevice(device), source.t());
  }),
);

test(
  "every constructor gives on a GPU what it gives on the CPU",
  scoped(async () => {
    for (const make of [
      (options) => tensor([[1.5, 2]], { dtype: "bfloat16", ...options }),
      (options) => tensor(Int16Array.of(1, 2, 3), options),
      (options) => zeros([3, 5], options),
      (options) => ones([3, MiB / 2], options),
      (options) => ones([], { dtype: "complex64", ...options }),
      (options) => rand([9], { seed: 1, ...options }),
      (options) => randn([9], { seed: 1, ...options }),
    ]) {
      const made = make({ device });
      expect(made.device).toBe(device);
      await expectSame(made, make({}));
    }
    expect(empty([2], { device }).device).toBe(device);
  }),
);

test(
  "a tensor that is already there is not copied",
  scoped(async () => {
    const there = zeros([4, 4], { device });
    const { copies } = stats();
    const same = [await there.toDevice(device), there.share(), there.contiguous(), there.reshape([16])];
    expect(same.map((t) => t.device)).toEqual(Array(4).fill(device));
    expect(stats().copies).toBe(copies);
  }),
);

test(
  "a tensor that is loaded or mapped from a file goes to a GPU",
  scoped(async () => {
    const source = counting(9 * MiB);
    const path = pathTo("gpu.safetensors");
    await save(path, { source });
    for (const mmap of [undefined, true]) {
      await expectSame(await (await load(path, { mmap })).source.toDevice(device), source);
    }
  }),
);

test(
  "the source may be disposed, and its memory asked for again, right after the call",
  scoped(async () => {
    const source = counting(2 * MiB);
    const up = source.toDevice(device);
    source.dispose();
    ones([2 * MiB]);
    const there = await up;
    const down = there.toDevice("cpu");
    there.dispose();
    zeros([2 * MiB], { device });
    await expectSame(await down, counting(2 * MiB));
  }),
);

test("a scope frees what was moved in it", async () => {
  const before = stats();
  await scoped(() => ones([100]).toDevice(device))();
  expect(stats()).toMatchObject({ liveTensors: before.liveTensors, liveDeviceBytes: before.liveDeviceBytes });
});

test("a wrong device is refused", async () => {
  using source = ones([1]);
  for (const name of ["gpu", "cuda:", "cuda:-1", "cuda:01", "cuda:0 ", "cuda:99999999999", 0, null, undefined]) {
    await expectRejection(source.toDevice(name as any), "ERR_INVALID_ARGUMENT", "device");
  }
  await expectRejection(source.toDevice("cuda:64"), "ERR_NO_DEVICE", "sees only cuda:0");
  expectError(() => empty([0], { device: "cuda:64" }), "ERR_NO_DEVICE");
});

driverTest(
  "the event loop runs during a copy, and an abort leaves nothing behind",
  scoped(async () => {
    const source = ones([MiB]);
    const before = stats();
    const controller = new AbortController();
    control("hold");
    const pending = source.toDevice(device, { signal: controller.signal });
    await eventually(() => expect(counters().pendingWork).toBeGreaterThan(0));
    controller.abort(new Error("enough"));
    control("resume");
    await expect(pending).rejects.toThrow("enough");
    expect(stats()).toMatchObject({ liveTensors: before.liveTensors, liveDeviceBytes: before.liveDeviceBytes });
  }),
);

driverTest("large blocks are pinned once, however often the pool reuses them", async () => {
  const roundTrip = scoped(async () => (await empty([2 * MiB]).toDevice(device)).toDevice("cpu"));
  await roundTrip();
  const before = counters();
  await roundTrip();
  const after = counters();
  expect(after.registeredBytes).toBeGreaterThanOrEqual(16 * MiB);
  expect(after.cuMemcpyHtoDAsync_v2).toBeGreaterThan(before.cuMemcpyHtoDAsync_v2);
  for (const name of ["cuMemHostRegister_v2", "cuMemCreate", "pageableBytes"]) expect(after[name]).toBe(before[name]);
});

driverTest.each(["cuMemcpyHtoDAsync_v2", "cuStreamSynchronize", "cuEventCreate", "cuCtxPushCurrent_v2"])(
  "a failure of %s rejects, and the next copy works",
  (symbol) =>
    scope(async () => {
      const source = counting(1000);
      control(`fail ${symbol} 1 0 1`);
      await expectRejection(source.toDevice(device), "ERR_CUDA", "CUDA_ERROR_INVALID_VALUE");
      await expectSame(await source.toDevice(device), source);
    }),
);

driverTest("idle device memory, pinned memory and pool pages all go back", async () => {
  // The `data` of an earlier test holds its pinned block until it is collected.
  await collect();
  await eventually(() => {
    expect(counters()).toMatchObject({
      deviceBytes: 0,
      reservations: 0,
      pinnedBytes: 0,
      registeredBytes: 0,
      events: 0,
    });
    expect(stats()).toMatchObject({ liveDeviceBytes: 0, pooledDeviceBytes: 0 });
    expect(stats().pooledBytes).toBeLessThan(MiB);
  });
});
