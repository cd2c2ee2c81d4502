import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import {
  convert,
  dispose,
  empty,
  FormatError,
  load,
  ones,
  open,
  save,
  type SaveOptions,
  scope,
  stats,
  tensor,
  tuple,
  zeros,
} from "../../src/index.js";
import { expectError } from "../support.js";
import { bytesOf, descriptorsOf, expectRejection, EXTENSIONS, pathTo, writeByHand } from "./support.js";

const matrix = () => tensor([1, 2, 3, 4, 5, 6], { shape: [2, 3] });

describe.each(EXTENSIONS)("a .%s file", (extension) => {
  const fresh = () => pathTo(`model.${extension}`);

  test("gives back strided, empty and 0-d tensors, and typed arrays as they were at the call", async () => {
    const path = fresh();
    const array = Int16Array.of(1, -2);
    const saving = save(path, { t: matrix().t(), none: zeros([0, 3]), one: tensor(7n), array });
    array.fill(9);
    await saving;
    const { t, none, one, array: loaded } = await load(pathToFileURL(path));
    expect(t.toArray()).toEqual(matrix().t().toArray());
    expect([none.shape, one.toArray(), loaded.dtype, loaded.toArray()]).toEqual([[0, 3], 7n, "int16", [1, -2]]);
  });

  test.each(["bool", "int8", "uint64", "float16", "bfloat16", "float64", "float8_e5m2"])(
    "keeps the bits of %s",
    async (dtype: any) => {
      const path = fresh();
      const x = tensor([0, 1, 3, 100]).astype(dtype);
      await save(path, { x });
      const loaded = (await load(path)).x;
      expect([loaded.dtype, bytesOf(loaded)]).toEqual([dtype, bytesOf(x)]);
    },
  );

  test("keeps nesting, ties and keys that objects treat specially", async () => {
    const path = fresh();
    const x = matrix();
    const plain = { step: 3, big: 2n ** 70n, rates: tuple(0.5, null), on: [true, "é"], ["__proto__"]: { a: 1 } };
    await save(path, { plain, model: { a: x, b: x } });
    const loaded: any = await load(path);
    expect(loaded.plain).toEqual(plain);
    expect(Object.hasOwn(loaded.plain, "__proto__")).toBe(true);
    expect(loaded.model.a).toBe(loaded.model.b);
    expect(loaded.model.a.toArray()).toEqual(x.toArray());
  });

  test("opens by content, describes its tensors, and gives ones that outlive it", async () => {
    const path = pathTo("weights.bin");
    const format: any = extension === "zt" ? "ztensor" : extension;
    await save(path, { w: matrix(), b: ones([2]) }, { format, metadata: { by: "me", epochs: 3 } });
    const checkpoint = await open(relative(process.cwd(), path));
    expect(checkpoint).toMatchObject({ format, metadata: { by: "me", epochs: 3 } });
    expect(checkpoint.names.toSorted()).toEqual(["b", "w"]);
    const info = checkpoint.info("w");
    expect(info).toMatchObject({ shape: [2, 3], dtype: "float32", layout: "dense", encoding: "raw", storedSize: 24 });
    expect(readFileSync(path).readFloatLE(info.offset + 20)).toBe(6);
    const { checked, unchecked } = await checkpoint.verify();
    expect(checked + unchecked).toBe(2);
    await expectRejection(checkpoint.get("nope"), "ERR_INVALID_ARGUMENT", "'nope'");

    const pending = checkpoint.getMany(["w", "b", "w"]);
    checkpoint.close();
    checkpoint.close();
    const many = await pending;
    expect([Object.keys(many), many.b.toArray(), many.w.isShared]).toEqual([["w", "b"], [1, 1], false]);
    await expectRejection(checkpoint.get("w"), "ERR_DISPOSED");
    expectError(() => checkpoint.info("w"), "ERR_DISPOSED");
    dispose(many);
    expect(descriptorsOf(path)).toBe(0);
  });

  test.each([undefined, true])("keeps a write from the file and from other reads (mmap: %s)", async (mmap) => {
    const path = fresh();
    await save(path, { x: ones([4]) });
    using checkpoint = await open(path, { mmap });
    const [a, b] = [await checkpoint.get("x"), await checkpoint.get("x")];
    a.data[0] = 9;
    const read = await checkpoint.get("x", { mmap: false });
    expect([a.data[0], b.data[0], read.data[0], read.isShared]).toEqual([9, 1, 1, true]);
    a.dispose();
    expect((await checkpoint.get("x")).data[0]).toBe(1);
  });

  test("can be saved over while its tensors are loaded", async () => {
    const path = fresh();
    await save(path, { x: matrix() });
    const { x } = await load(path);
    await save(path, { first: zeros([64]), x });
    expect(x.toArray()).toEqual(matrix().toArray());
    expect((await load(path)).x.toArray()).toEqual(matrix().toArray());
  });

  test("is saved from tensors that are disposed straight after the call", async () => {
    const path = fresh();
    const x = ones([2 ** 20]);
    const saving = save(path, { x });
    x.dispose();
    using _ = zeros([2 ** 20]);
    await saving;
    expect((await load(path)).x.data.every((value) => value === 1)).toBe(true);
  });

  test("is written in shards, and converts to each format", async () => {
    const path = fresh();
    await save(path, { a: ones([256]), b: zeros([256]) }, { maxShardSize: 1024, metadata: { by: "me" } });
    expect(readdirSync(dirname(path)).length).toBeGreaterThan(1);
    for (const other of EXTENSIONS) {
      const target = pathTo(`other.${other}`);
      await convert(path, target);
      using checkpoint = await open(target);
      const { a, b } = await checkpoint.getMany();
      expect([a.data[255], b.data[255], checkpoint.metadata.by]).toEqual([1, 0, "me"]);
    }
  });

  test("is a FormatError that names it once it is cut off", async () => {
    const path = fresh();
    await save(path, { x: ones([1000]) });
    truncateSync(path, 2000);
    expect(await expectRejection(load(path), "ERR_FORMAT", path)).toBeInstanceOf(FormatError);
  });
});

describe.each(["zt", "mega"])("a .%s file with checksums", (extension) => {
  test("is verified by load, and by get only when asked", async () => {
    const path = pathTo(`model.${extension}`);
    await save(path, { weight: ones([64]) }, { checksum: true });
    const { offset } = (await open(path)).info("weight");
    writeFileSync(path, readFileSync(path).fill(7, offset, offset + 4));
    using checkpoint = await open(path);
    expect(await expectRejection(load(path), "ERR_CHECKSUM", '"weight"')).toBeInstanceOf(FormatError);
    await expectRejection(checkpoint.get("weight", { verify: true }), "ERR_CHECKSUM");
    await expectRejection(checkpoint.verify(), "ERR_CHECKSUM");
    expect((await checkpoint.get("weight")).data[1]).toBe(1);
    expect((await load(path, { verify: false })).weight.data[1]).toBe(1);
  });

  test.each([undefined, true, false])("decompresses, into shared memory only if asked (mmap: %s)", async (mmap) => {
    const path = pathTo(`model.${extension}`);
    await save(path, { x: ones([2 ** 16]) }, { compress: 3, checksum: true });
    using checkpoint = await open(path);
    expect(checkpoint.info("x").storedSize).toBeLessThan(2 ** 12);
    const x = await checkpoint.get("x", { verify: true, mmap });
    expect([x.isShared, x.data.at(-1)]).toEqual([mmap === false, 1]);
  });
});

test("loaded tensors join the caller's scope", async () => {
  const path = pathTo("model.safetensors");
  await save(path, { a: ones([1]), b: ones([1]) });
  using checkpoint = await open(path);
  const inside = [];
  const kept = await scope(async () => {
    const { a, b } = await load(path);
    inside.push(b, await checkpoint.get("a"));
    return a;
  });
  expect([kept, ...inside].map((each) => each.isDisposed)).toEqual([false, true, true]);
});

test("50,000 tensors load, and are all given back", async () => {
  const path = pathTo("many.safetensors");
  await scope(async () => {
    const all = tensor(Int32Array.from({ length: 50_000 }, (_, i) => i));
    await save(path, Object.fromEntries(Array.from(all.data, (i) => [`t${i}`, all.get(i)])), { sync: false });
  });
  const loaded = await load(path);
  expect([Object.keys(loaded).length, loaded.t49999.item()]).toEqual([50_000, 49_999]);
  dispose(loaded);
  expect(descriptorsOf(path)).toBe(0);
});

test.each([
  [1, 8],
  [0, 0],
])("with a header %i bytes off, only the misaligned tensor is copied", async (skew, copied) => {
  const path = pathTo("odd.safetensors");
  const lead = skew ? 4 : 8;
  const header = {
    u: { dtype: "U8", shape: [lead], data_offsets: [0, lead] },
    f: { dtype: "F32", shape: [2], data_offsets: [lead, lead + 8] },
  };
  writeByHand(path, header, lead + 8, [[lead, new Uint8Array(Float32Array.of(1.5, -2).buffer)]], skew);
  const before = stats().copiedBytes;
  const { u, f } = await load(path, { mmap: true });
  expect([f.toArray(), u.isShared, stats().copiedBytes - before]).toEqual([[1.5, -2], false, copied]);
});

test("a float32 tensor after three bytes has the right values", async () => {
  const path = pathTo("odd.safetensors");
  const header = {
    u: { dtype: "U8", shape: [3], data_offsets: [0, 3] },
    f: { dtype: "F32", shape: [1], data_offsets: [3, 7] },
  };
  writeByHand(path, header, 7, [[0, Uint8Array.of(1, 2, 3, 0, 0, 0xc0, 0x3f)]]);
  const before = stats().copiedBytes;
  const { u, f } = await load(path, { mmap: true });
  expect([u.toArray(), f.toArray(), stats().copiedBytes - before]).toEqual([[1, 2, 3], [1.5], 4]);
});

describe("errors", () => {
  test("a missing file or folder has the system's code as its cause", async () => {
    const path = pathTo("missing/model.mega");
    for (const attempt of [() => load(path), () => open(path), () => save(path, { x: ones([1]) })]) {
      expect((await expectRejection(attempt(), "ERR_FILE", "missing")).cause.code).toBe("ENOENT");
    }
  });

  test.each([3, "", "a\0b", new URL("data:,x")])("%j is no path", async (path: any) => {
    await expectRejection(load(path), "ERR_INVALID_ARGUMENT", "Expected source to be a path");
  });

  test("a value or an option that cannot be saved is named, and nothing is written", async () => {
    const path = pathTo("model.mega");
    const gone = empty([1]);
    gone.dispose();
    const cycle: any = {};
    cycle.self = cycle;
    await expectRejection(save(path, { a: [() => 1] }), "ERR_VALUE", "Cannot save value.a[0]");
    await expectRejection(save(path, { at: /a/ }), "ERR_VALUE", "value.at: a file cannot hold the class RegExp");
    await expectRejection(save(path, { id: Symbol() }), "ERR_VALUE", "value.id: a file cannot hold a symbol");
    await expectRejection(save(path, cycle), "ERR_VALUE", "a cycle");
    await expectRejection(save(path, { gone }), "ERR_DISPOSED", "value.gone");
    await expectRejection(save(path, {}, { metadata: { t: ones([1]) } }), "ERR_VALUE", "metadata.t");
    await expectRejection(save(path, {}, { compres: true } as any), "ERR_INVALID_ARGUMENT", "compres");
    await expectRejection(save(path, {}, { maxShardSize: "much" }), "ERR_INVALID_ARGUMENT", "much");
    expect(readdirSync(dirname(path))).toEqual([]);
  });

  test("a device that is neither the CPU nor CUDA is refused", async () => {
    const path = pathTo("model.mega");
    await save(path, { x: ones([1]) });
    await expectRejection(load(path, { device: "mps" as any }), "ERR_INVALID_ARGUMENT");
    for (const mapLocation of ["mps", { cpu: "mps" }, new Map([["cpu", "mps"]]), () => "mps"]) {
      await expectRejection(load(path, { mapLocation }), "ERR_UNSUPPORTED", "saved on 'cpu' on 'mps'");
    }
    expect(descriptorsOf(path)).toBe(0);
    expect((await load(path, { mapLocation: { "cuda:0": "cpu" } })).x.item()).toBe(1);
  });
});

test("the type of the option format names every format that the core writes", async () => {
  const typed: Record<NonNullable<SaveOptions["format"]>, true> = {
    safetensors: true,
    ztensor: true,
    mega: true,
    gguf: true,
    pytorch: true,
    npy: true,
    npz: true,
  };
  const saveAs = (format: any) => save(pathTo("model"), { w: ones([1]) }, { format });
  const { message } = await saveAs("unknown").catch((error) => error);
  const listed: string[] = JSON.parse(`[${/one of (.*); got/.exec(message)![1]}]`);
  const outcomes = await Promise.allSettled(listed.map(saveAs));
  expect(new Set(listed.filter((_, at) => outcomes[at]!.status === "fulfilled"))).toEqual(new Set(Object.keys(typed)));
});
