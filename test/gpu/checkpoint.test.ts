import { copyFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { createWriter, load, open, rand, save, scope, sparseCoo, stats, tensor, zeros } from "../../src/index.js";
import { eventually } from "../process/support.js";
import { bytesOf } from "../support.js";
import { control, counters, driverTest } from "./support.js";

const MIB = 2 ** 20;
const device = "cuda:0";
const folder = mkdtempSync(join(tmpdir(), "tensorspan-gpu-files-"));
const pathTo = (name) => join(folder, name);
afterAll(() => rmSync(folder, { recursive: true }));

const scoped = (body) => () => scope(body);

async function expectOnDevice(found, wanted) {
  expect([found.device, found.dtype, found.shape]).toEqual([device, wanted.dtype, wanted.shape]);
  expect(bytesOf(await found.toDevice("cpu")).equals(bytesOf(wanted.contiguous()))).toBe(true);
}

/** `large` spans several pinned buffers, and ends inside one. */
const makeModel = () => ({
  large: rand([9 * MIB + 3], { seed: 1 })
    .mul(9)
    .astype("int8"),
  matrix: rand([37, 5], { seed: 2 }),
  scalar: tensor(7, { dtype: "int64" }),
  empty: zeros([0, 3]),
});

async function moved(model) {
  const there = {};
  for (const name of Object.keys(model)) there[name] = await model[name].toDevice(device);
  return there;
}

const FORMATS: [string, any][] = [
  ["safetensors", {}],
  ["zt", {}],
  ["zt", { compress: 1 }],
  ["zt", { version: "1.2", compress: 1 }],
  ["mega", {}],
  ["mega", { compress: 1, shuffle: true, chunkSize: 3 * MIB }],
  ["mega", { compress: 1, shuffle: true, chunkSize: 5 * MIB }],
  ["gguf", {}],
  ["pt", {}],
  ["npz", {}],
  ["npz", { compress: 1 }],
];

describe.each(FORMATS)(".%s with %j", (extension, options) => {
  const path = pathTo(`model.${extension}`);

  test(
    "is saved from the device and loaded to it, bit for bit",
    scoped(async () => {
      const model: any = makeModel();
      if (extension === "gguf") delete model.scalar;
      const tensors: any[] = Object.values(model);
      const size = tensors.reduce((sum, each) => sum + each.byteLength, 0);
      const source = await moved(model);
      const beforeSaving = stats().copiedBytes;
      await save(path, source, { ...options, sync: false });
      const beforeLoading = stats().copiedBytes;
      const there = await load(path, { device });
      expect([beforeLoading - beforeSaving, stats().copiedBytes - beforeLoading]).toEqual([size, size]);
      const here = await load(path);
      for (const name of Object.keys(model)) {
        expect([name, bytesOf(here[name]).equals(bytesOf(model[name]))]).toEqual([name, true]);
        await expectOnDevice(there[name], model[name]);
      }
    }),
  );

  test("is refused when damaged, and nothing stays", async () => {
    const bytes = readFileSync(path);
    bytes[bytes.length >> 1] ^= 1;
    // A format without checksums can only notice that bytes are missing.
    const hasChecksums = !["safetensors", "gguf"].includes(extension);
    writeFileSync(path, hasChecksums ? bytes : bytes.subarray(0, bytes.length >> 1));
    const before = stats();
    await expect(load(path, { device })).rejects.toMatchObject({
      code: expect.stringMatching(/ERR_CHECKSUM|ERR_FORMAT/),
      message: expect.stringContaining('"large"'),
    });
    expect(stats()).toMatchObject({ liveTensors: before.liveTensors, liveDeviceBytes: before.liveDeviceBytes });
  });
});

test(
  "a long zstd stream must decode to exactly its tensor",
  scoped(async () => {
    const [path, length] = [pathTo("stream.zt"), 5 * MIB];
    await save(path, { w: zeros([length], { dtype: "int8" }) }, { version: "1.2", compress: 1, sync: false });
    const whole = readFileSync(path, "latin1");
    const inCbor = (size) => Buffer.from(`1a${size.toString(16).padStart(8, "0")}`, "hex").toString("latin1");
    for (const [claimed, cause] of [
      [length - 1, `decodes to more than ${length - 1} bytes`],
      [length + 1, `decodes to ${length} bytes, not ${length + 1}`],
    ] as const) {
      writeFileSync(path, whole.replaceAll(inCbor(length), inCbor(claimed)), "latin1");
      await expect(load(path, { device })).rejects.toThrow(cause);
    }
  }),
);

describe("choosing the device", () => {
  test(
    "mapLocation goes by the saved device, and ties stay one tensor",
    scoped(async () => {
      const there = await tensor([1, 2]).toDevice(device);
      for (const path of ["mixed.mega", "mixed.pt"].map(pathTo)) {
        await save(path, { there, here: tensor([3]), tied: there.reshape([2]) });
        const devicesOf = async (options) => Object.values(await load(path, options)).map((each) => each.device);
        expect(await devicesOf({})).toEqual(["cpu", "cpu", "cpu"]);
        expect(await devicesOf({ mapLocation: {} })).toEqual([device, "cpu", device]);
        expect(await devicesOf({ mapLocation: { cpu: "cuda", [device]: "cpu" } })).toEqual(["cpu", device, "cpu"]);
        expect(await devicesOf({ mapLocation: "cpu", device })).toEqual([device, device, device]);
        const loaded = await load(path, { device });
        expect(loaded.tied).toBe(loaded.there);

        using checkpoint = await open(path);
        expect(checkpoint.info("there").device).toBe(device);
        await expectOnDevice(await checkpoint.get("here", { device }), tensor([3]));
        await expectOnDevice((await checkpoint.getMany(["there"], { mapLocation: {} })).there, tensor([1, 2]));
      }
    }),
  );

  test(
    "sparse and quantized tensors stay on the CPU",
    scoped(async () => {
      const sparse = sparseCoo({ values: tensor([5]), coords: tensor([[1]], { dtype: "int64" }), shape: [2] });
      const quantized = rand([1, 32]).quantize("q8_0");
      await save(pathTo("kinds.zt"), { sparse, quantized, dense: tensor([1]) });
      const loaded = await load<any>(pathTo("kinds.zt"), { device });
      expect(loaded.dense.device).toBe(device);
      expect(loaded.sparse.toDense().toArray()).toEqual([0, 5]);
      expect(loaded.quantized.dequantize().toArray()).toEqual(quantized.dequantize().toArray());
    }),
  );

  test("a device that is not there is an error, even for a file with no tensors", async () => {
    await save(pathTo("none.mega"), { step: 1 });
    await expect(load(pathTo("none.mega"), { device: "cuda:99" })).rejects.toMatchObject({ code: "ERR_NO_DEVICE" });
  });
});

describe("a load of 128 MiB", () => {
  const path = pathTo("large.safetensors");
  beforeAll(scoped(() => save(path, { a: zeros([16 * MIB]), b: zeros([16 * MIB]) }, { sync: false })));

  driverTest(
    "reads ahead of a stalled device, but only as far as its pinned buffers go",
    scoped(async () => {
      const before = counters();
      control("hold");
      const loading = load(path, { device });
      const rings = Math.min(availableParallelism(), 8) * 12 * MIB;
      const sent = () => counters().uploadBytes - before.uploadBytes;
      await eventually(() => expect(sent()).toBe(rings), 10_000);
      await setTimeout(50);
      expect(sent()).toBe(rings);
      control("resume");
      await loading;
      expect(counters().uploadBytes - before.uploadBytes).toBe(128 * MIB);
      expect(counters().pageableBytes).toBe(before.pageableBytes);
    }),
  );

  test(
    "reports progress up to its size",
    scoped(async () => {
      const onProgress = vi.fn();
      await load(path, { device, onProgress });
      expect(onProgress).toHaveBeenLastCalledWith({ doneBytes: 128 * MIB, totalBytes: 128 * MIB });
    }),
  );

  driverTest("frees everything when it is aborted midway", async () => {
    const [before, calls] = [stats(), counters().cuMemcpyHtoDAsync_v2];
    const controller = new AbortController();
    control("slow 50");
    const loading = load(path, { device, signal: controller.signal });
    await expect.poll(() => counters().cuMemcpyHtoDAsync_v2, { interval: 2, timeout: 10_000 }).toBeGreaterThan(calls);
    controller.abort(new Error("enough"));
    await expect(loading).rejects.toThrow("enough");
    await eventually(() => expect(stats().liveDeviceBytes).toBe(before.liveDeviceBytes), 10_000);
    expect(counters().pendingWork).toBe(0);
  });

  driverTest("fails, and frees everything, when its file is cut short midway", async () => {
    const [before, calls] = [stats(), counters().cuMemcpyHtoDAsync_v2];
    const copy = pathTo("cut-short");
    copyFileSync(path, copy);
    control("slow 50");
    const loading = load(copy, { device });
    await expect.poll(() => counters().cuMemcpyHtoDAsync_v2, { interval: 2, timeout: 10_000 }).toBeGreaterThan(calls);
    truncateSync(copy, 0);
    await expect(loading).rejects.toThrow("changed while it was being read");
    await eventually(() => expect(stats().liveDeviceBytes).toBe(before.liveDeviceBytes), 10_000);
  });

  driverTest("frees everything when the driver fails midway", async () => {
    const before = stats();
    control("fail cuMemcpyHtoDAsync_v2 1 5 1");
    await expect(load(path, { device })).rejects.toMatchObject({ code: "ERR_CUDA" });
    expect(stats().liveDeviceBytes).toBe(before.liveDeviceBytes);
    expect(counters().pendingWork).toBe(0);
  });
});

driverTest(
  "many small tensors are loaded with a few waits and allocations",
  scoped(async () => {
    const model = Object.fromEntries(Array.from({ length: 500 }, (_, at) => [`t${at}`, tensor([at, -at])]));
    await save(pathTo("small.zt"), model, { sync: false });
    const costly = () => {
      const { cuEventSynchronize, cuStreamSynchronize, cuCtxSynchronize, cuMemCreate } = counters();
      return cuEventSynchronize + cuStreamSynchronize + cuCtxSynchronize + cuMemCreate;
    };
    const before = costly();
    const loaded = await load(pathTo("small.zt"), { device });
    expect(costly() - before).toBeLessThan(10);
    for (const name of ["t0", "t77", "t499"]) await expectOnDevice(loaded[name], model[name]);
  }),
);

describe("saving", () => {
  test(
    "a .zt file stores equal tensors once, whatever their device and strides",
    scoped(async () => {
      const here = rand([2 ** 19, 3], { seed: 4 });
      const [there, flipped] = [await here.toDevice(device), await here.t().toDevice(device)];
      await save(pathTo("equal.zt"), { there, here, strided: flipped.t() }, { sync: false });
      expect(readFileSync(pathTo("equal.zt")).length).toBeLessThan(2 * here.byteLength);
      await expectOnDevice((await load(pathTo("equal.zt"), { device })).strided, here);
    }),
  );

  test(
    "takes views of any strides, also over several slabs",
    scoped(async () => {
      const here = rand([3, 1100, 2900], { seed: 3 });
      const there = await here.toDevice(device);
      const views = (t) => ({
        permuted: t.permute([2, 0, 1]),
        column: t.narrow(2, 7, 1),
        gaps: t.reshape([-1, 29000]).narrow(1, 5, 3),
        expanded: t.get(1, 0).broadcastTo([4, 2900]),
        one: t.reshape([-1]).narrow(0, 9, 1).broadcastTo([3]),
      });
      await save(pathTo("views.safetensors"), views(there), { sync: false });
      const loaded = await load(pathTo("views.safetensors"));
      for (const [name, view] of Object.entries(views(here))) {
        expect([name, bytesOf(loaded[name]).equals(bytesOf(view.contiguous()))]).toEqual([name, true]);
      }
    }),
  );

  test(
    "a writer takes tensors from the device and the CPU",
    scoped(async () => {
      const writer = await createWriter(pathTo("written.zt"));
      await writer.add("there", await tensor([true, false], { dtype: "bool" }).toDevice(device));
      await writer.add("here", tensor([2]));
      await writer.finish();
      const { there, here } = await load(pathTo("written.zt"), { device });
      await expectOnDevice(there, tensor([true, false], { dtype: "bool" }));
      await expectOnDevice(here, tensor([2]));
    }),
  );

  driverTest(
    "leaves the old file whole when the driver fails midway",
    scoped(async () => {
      const path = pathTo("kept.safetensors");
      await save(path, { old: tensor([1]) });
      const [old, files] = [readFileSync(path), readdirSync(folder)];
      const large = zeros([6 * MIB], { device });
      control("fail cuMemcpyDtoHAsync_v2 1 5 1");
      await expect(save(path, { large })).rejects.toMatchObject({ code: "ERR_CUDA" });
      expect([readFileSync(path), readdirSync(folder)]).toEqual([old, files]);
    }),
  );
});
