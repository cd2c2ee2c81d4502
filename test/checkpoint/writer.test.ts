import { readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { createWriter, load, ones, open, save, tensor } from "../../src/index.js";
import { failureOf } from "../process/support.js";
import { descriptorsOf, expectRejection, EXTENSIONS, oldFile, pathTo } from "./support.js";

function expectUntouched(path) {
  const folder = dirname(path);
  expect([readFileSync(path, "utf8"), readdirSync(folder).length, descriptorsOf(folder)]).toEqual(["old", 1, 0]);
}

describe.each(EXTENSIONS)("a writer of .%s", (extension) => {
  test("keeps the order of adds that nobody awaits, whose tensors are disposed at once", async () => {
    const path = oldFile(`model.${extension}`);
    const seen = [];
    await using writer = await createWriter(path, { onProgress: (progress) => seen.push(progress) });
    const names = Array.from({ length: 40 }, (_, i) => `t${100 + i}`);
    names.forEach((name, i) => {
      using x = tensor(new Int32Array(i % 2 ? 2 : 2 ** 14).fill(i));
      void writer.add(name, x);
    });
    await writer.finish();
    using checkpoint = await open(path);
    expect(names.toSorted((a, b) => checkpoint.info(a).offset - checkpoint.info(b).offset)).toEqual(names);
    const loaded = await checkpoint.getMany();
    expect(names.map((name) => loaded[name].data.at(-1))).toEqual([...names.keys()]);
    expect(seen.at(-1)).toEqual({ doneBytes: 80 * (2 ** 14 + 2), totalBytes: 80 * (2 ** 14 + 2) });
    await expectRejection(writer.add("late", ones([1])), "ERR_DISPOSED");
  });

  test("goes on after a refusal", async () => {
    const path = oldFile(`model.${extension}`);
    const writer = await createWriter(path);
    await writer.add("a", Float32Array.of(1));
    expect((await failureOf(writer.add("a", ones([2])))).message).toContain('"a"');
    await expectRejection(writer.add("b", [1] as any), "ERR_INVALID_ARGUMENT", "'b'");
    await writer.add("b", ones([2]));
    await writer.finish();
    expect(Object.values(await load(path)).map((each) => each.size)).toEqual([1, 2]);
  });

  test("does not finish past a pending add that fails", async () => {
    const path = oldFile(`model.${extension}`);
    const writer = await createWriter(path);
    for (const name of ["a", "a", "b"]) void writer.add(name, ones([1]));
    await expect(writer.finish()).rejects.toThrow('"a"');
    expectUntouched(path);
  });

  test("leaves the old file after abort, a signal, or a block that ends early", async () => {
    const path = oldFile(`model.${extension}`);
    const aborted = await createWriter(path);
    void aborted.add("a", ones([2 ** 18]));
    await aborted.abort();
    await expectRejection(aborted.finish(), "ERR_ABORTED");
    expectUntouched(path);

    const controller = new AbortController();
    const signalled = await createWriter(path, { signal: controller.signal });
    await signalled.add("a", ones([4]));
    const finishing = signalled.finish();
    controller.abort("enough");
    expect(await failureOf(finishing)).toBe("enough");
    expectUntouched(path);

    {
      await using left = await createWriter(path);
      await left.add("a", ones([4]));
    }
    expectUntouched(path);
  });
});

test("each tensor may have its own compression and attributes", async () => {
  const path = pathTo("model.zt");
  const writer = await createWriter(path);
  await writer.add("a", ones([4096]), { compress: 5, attributes: { unit: "m" } });
  await writer.add("b", ones([4096]));
  await writer.finish();
  using checkpoint = await open(path);
  expect(checkpoint.info("a")).toMatchObject({ encoding: expect.stringContaining("zstd"), attributes: { unit: "m" } });
  expect(checkpoint.info("b").encoding).toBe("raw");
});

test("a loaded tensor's attributes are saved with it, or refused, and a view of it has none", async () => {
  const path = pathTo("model.zt");
  const attributesOf = async (name) => (await open(path)).info(name).attributes;
  const write = async (value, options) => {
    const writer = await createWriter(path);
    await writer.add("a", value, options);
    await writer.finish();
  };
  await write(tensor([1, 2]), { attributes: { unit: "m" } });
  const { a } = await load(path);
  expect(a.toArray()).toEqual([1, 2]);
  await save(path, { a, tied: a, view: a.reshape(a.shape) });
  expect(await Promise.all(["a", "tied", "view"].map(attributesOf))).toEqual([{ unit: "m" }, { unit: "m" }, {}]);
  await write(a);
  expect(await attributesOf("a")).toEqual({ unit: "m" });
  await expect(save(pathTo("model.safetensors"), { a })).rejects.toThrow(/"a".*attributes/);
});
