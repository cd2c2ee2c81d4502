import { dirname } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { createWriter, load, open, save, scope } from "../../src/index.js";
import { python } from "../support.js";
import { expectRejection, pathTo } from "./support.js";

const ARRAYS = `
import numpy as np
words = np.array(["cat", "", "a\\0b", "\\U0001f600é", "\\ufeffx", "\\udc80"], "U9")
arrays = dict(
    words=words, big=words.astype(">U3"), fortran=np.array([["a", "b", "c"], ["d", "e", "f"]]).T, one=np.array("x"),
    empty=np.empty((2, 0, 3), "S2"), raw=np.array([b"\\xff\\0a", b"b"]), tag=np.array(b"csr"), x=np.ones(1),
)
`;
const WORDS = ["cat", "", "a\0b", "😀é", "\ufeffx", "\udc80"];

async function numpy(path, code) {
  return (await execa(python, ["-c", ARRAYS + code], { cwd: dirname(path) })).stdout;
}

test("NumPy's arrays of text load as nested arrays, and are saved again as they were", async () => {
  const path = pathTo("x.npz");
  await numpy(path, 'np.savez_compressed("x.npz", **arrays, objects=words.astype(object))');
  const loaded = await scope(() => load<any>(path));
  const { x, ...texts } = loaded;
  expect(texts).toEqual({
    words: WORDS,
    big: WORDS,
    objects: WORDS,
    fortran: [
      ["a", "d"],
      ["b", "e"],
      ["c", "f"],
    ],
    one: "x",
    empty: [[], []],
    raw: [Buffer.of(255, 0, 97), Buffer.from("b")],
    tag: Buffer.from("csr"),
  });
  expect(x.toArray()).toEqual([1]);
  for (const mmap of [undefined, true, false]) {
    using checkpoint = await open(path, { mmap });
    expect([await checkpoint.get("one"), await checkpoint.get("words")]).toEqual(["x", WORDS]);
  }

  await save(path, loaded, { sync: false });
  const check = `
found = np.load("x.npz")
same = lambda a, b: (a.dtype.str[1:], a.shape, a.tolist()) == (b.dtype.str[1:], b.shape, b.tolist())
print([name for name, array in arrays.items() if not same(found[name], array)], found["objects"].dtype)`;
  expect(await numpy(path, check)).toBe("[] <U3");
});

test("nested arrays of strings are saved as arrays that NumPy reads with no pickle", async () => {
  const path = pathTo("x.npz");
  const state = { names: [["cat"], ["😀"]], config: { tags: ["a"] }, ragged: [["a"], []], nul: ["a\0"], note: "n" };
  await save(path, state, { sync: false });
  expect(await load(path)).toEqual(state);
  await save(path.replace("npz", "npy"), state.names, { sync: false });
  await using writer = await createWriter(path.replace("x.npz", "streamed.npz"), { sync: false });
  await writer.add("names", state.names);
  await expectRejection(writer.add("nul", state.nul), "ERR_UNSUPPORTED", /ends with a NUL/);
  await expectRejection(writer.add("ragged", state.ragged), "ERR_INVALID_ARGUMENT", /array of text/);
  await writer.finish();
  const check = `
import tensorspan
for names in (np.load("x.npz")["names"], np.load("x.npy"), np.load("streamed.npz")["names"], tensorspan.load("x.npz")["names"]):
    assert names.tolist() == [["cat"], ["\\U0001f600"]]
print(np.load("x.npz").files, tensorspan.load("x.npz")["config"])`;
  expect(await numpy(path, check)).toBe("['names', 'config.tags'] {'tags': ['a']}");
});

test("a loaded array is saved as it is now, in any format", async () => {
  const path = pathTo("x.npz");
  await save(path, { longer: ["a"], mixed: ["a"] }, { sync: false });
  const loaded = await load<any>(path);
  loaded.longer.push("much longer");
  loaded.mixed.push(1);
  for (const target of [path, pathTo("x.safetensors"), pathTo("x.pt")]) {
    await save(target, loaded, { sync: false });
    expect(await load(target)).toEqual({ longer: ["a", "much longer"], mixed: ["a", 1] });
  }
});

test("text that JavaScript's heap cannot hold is refused, and the other arrays are still read", async () => {
  const path = pathTo("x.npz");
  await numpy(path, 'np.savez_compressed("x.npz", many=np.zeros((2**21,) + (1,) * 63, "S1"), x=np.ones(1))');
  await expectRejection(load(path), "ERR_OUT_OF_MEMORY", /heap has no room/);
  using checkpoint = await open(path);
  expect((await checkpoint.get("x")).toArray()).toEqual([1]);
});
