import { constants } from "node:buffer";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { kwargs, load, open, rawTensor, save, sparseCoo, sparseCsr, stats, tensor, zeros } from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { eventually } from "../process/support.js";
import { expectError } from "../support.js";
import { descriptorsOf, EXTENSIONS, pathTo, writeByHand } from "./support.js";

const w = useWorker(fileURLToPath(new URL("peer.py", import.meta.url)));
const copied = async () => stats().copiedBytes + (await w.py.stats()).copiedBytes;
const as = (arrays) => kwargs({}, { arrays });

async function loadSmall(options) {
  const path = pathTo("model.safetensors");
  await save(path, { x: tensor([1, 2, 3, 4]) });
  return { path, x: (await load(path, options)).x };
}

describe.each([
  ["loaded", {}],
  ["mapped", { mmap: true }],
])("a %s tensor", (_kind, options) => {
  test.each([
    ["is in place", async () => {}],
    ["was replaced", (path) => save(path, { x: zeros([4]) })],
    ["was deleted", async (path) => rmSync(path)],
  ])("and its views reach a worker with no copy when its file %s", async (_, change) => {
    const { path, x } = await loadSmall(options);
    await change(path);
    const before = await copied();
    expect(await w.lib.show(x)).toEqual([1, 2, 3, 4]);
    expect(await w.lib.show(x.slice([null, null, -2]))).toEqual([4, 2]);
    expect(await w.lib.show(x.reshape([2, 2]).t().get(1), as("torch"))).toEqual([2, 4]);
    expect(await copied()).toBe(before);
  });

  test("keeps a worker's write in that call, where its views see it", async () => {
    const { path, x } = await loadSmall(options);
    expect(await w.lib.write_first(x, x.narrow(0, 0, 2))).toEqual([99, 2]);
    expect([x.toArray()[0], (await w.lib.show(x))[0], (await load(path)).x.data[0]]).toEqual([1, 1, 1]);
  });

  test("goes as a copy once data has been taken from a view, and a later write stays in Node", async () => {
    const { x } = await loadSmall(options);
    await w.lib.keep(x);
    x.narrow(0, 1, 1).data[0] = 7;
    const before = await copied();
    expect(await w.lib.show(x)).toEqual([1, 7, 3, 4]);
    expect(await copied()).toBe(before + 16);
    expect(await w.lib.show_kept()).toEqual([1, 2, 3, 4]);
  });

  test("comes back from a worker as a value", async () => {
    const { x } = await loadSmall(options);
    const back = await w.lib.echo(x);
    back.data[0] = 5;
    expect([back.toArray(), x.toArray()[0]]).toEqual([[5, 2, 3, 4], 1]);
  });
});

describe("a mapped tensor", () => {
  test("holds one descriptor on each side until it is disposed, and stays valid in the worker", async () => {
    const { path, x } = await loadSmall({ mmap: true });
    await w.lib.keep(x);
    await w.lib.show(x);
    expect([descriptorsOf(path), descriptorsOf(path, w.py.pid)]).toEqual([1, 1]);
    x.dispose();
    await eventually(async () => {
      await w.lib.echo(null);
      expect([descriptorsOf(path), descriptorsOf(path, w.py.pid)]).toEqual([0, 0]);
    }, 5000);
    expect(await w.lib.show_kept()).toEqual([1, 2, 3, 4]);
  });

  test("of 5 GiB, in a file of 6, can be sliced in Node and reaches a worker whole", async () => {
    const path = pathTo("large.safetensors");
    const GiB = 2 ** 30;
    const header = {
      big: { dtype: "U8", shape: [5 * GiB], data_offsets: [0, 5 * GiB] },
      rest: { dtype: "U8", shape: [GiB], data_offsets: [5 * GiB, 6 * GiB] },
    };
    writeByHand(path, header, 6 * GiB, [[5 * GiB - 2, Uint8Array.of(1, 2, 3)]]);
    using checkpoint = await open(path, { mmap: true });
    using big = await checkpoint.get("big");
    using rest = await checkpoint.get("rest");
    expect([big.slice([-2]).toArray(), rest.get(0).item()]).toEqual([[1, 2], 3]);
    if (constants.MAX_LENGTH < 5 * GiB) expectError(() => big.data, "ERR_TOO_LARGE", "narrow()");
    const before = await copied();
    expect(await w.lib.ends(big)).toEqual([5 * GiB, 0, 2]);
    expect(await copied()).toBe(before);
  });
});

describe.each(EXTENSIONS)("through a .%s file", (extension) => {
  test("what Python saved keeps its types when TypeScript changes some of it and saves again", async () => {
    const path = pathTo(`state.${extension}`);
    await w.lib.save_state(path);
    const state: any = await load(path);
    using checkpoint = await open(path);
    state.plain.moved = 5;
    state.plain[0] = 4;
    state.w.data[0] = 9;
    await save(path, state, { metadata: checkpoint.metadata });
    expect(await w.lib.show_state(path)).toEqual([
      "{'lr': 1.0, 'moved': 5, 'betas': (0.0, 1), '10': [3.0, 3], '2': -0.0, 'by_id': {7: 1.0}, '0': 4}",
      [9, 1, 2],
      "2.0",
    ]);
  });

  test.each(["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])(
    "every %s of PyTorch's is exact",
    async (dtype) => {
      const path = pathTo(`bits.${extension}`);
      await save(path, { x: await w.lib.every_pattern(dtype) });
      expect(await w.lib.has_every_pattern((await load(path)).x, path, dtype, as("torch"))).toEqual([true, true]);
    },
  );
});

test.each([
  ["numpy", "scipy"],
  ["torch", "torch"],
])("sparse tensors cross both ways with %s", async (arrays, library) => {
  const dense = [
    [0, 0, 5],
    [7, 0, 0],
  ];
  for (const sparse of [
    sparseCsr({ values: [5, 7], indices: [2, 0], indptr: [0, 1, 2], shape: [2, 3] }),
    sparseCoo({
      values: [5, 7],
      coords: [
        [0, 1],
        [2, 0],
      ],
      shape: [2, 3],
    }),
  ]) {
    expect(await w.lib.densify(sparse, as(arrays))).toEqual([library, dense]);
    const [back] = await w.lib.echo([sparse], as(arrays));
    expect([back.layout, back.toDense().toArray()]).toEqual([sparse.layout, dense]);
  }
});

test("a raw tensor crosses both ways with all that describes it", async () => {
  const fields = {
    layout: "acme.q3",
    dtype: null,
    shape: [2 ** 33],
    attributes: { bits: 3 },
    partTypes: { codes: "q3" },
  };
  const raw = rawTensor({ ...fields, parts: { codes: Uint8Array.of(1, 2) } });
  expect(await w.lib.describe_raw(raw)).toEqual([...Object.values(fields), [1, 2]]);
  const back = await w.lib.echo(raw);
  expect(back).toMatchObject(fields);
  back.parts.codes.data[0] = 8;
  expect(raw.parts.codes.toArray()).toEqual([8, 2]);
});

test.each([true, false])("loads what torch.save wrote, with its views aliased (zip: %s)", async (isZip) => {
  const path = pathTo("state.pt");
  await w.lib.torch_save(path, isZip);
  const { model, optimizer, rng, config, sparse } = await load<any>(path);
  expect(model.tied).toBe(model.w);
  expect([...optimizer]).toEqual([[0, { step: 3 }]]);
  expect([rng.dtype, rng.toArray()]).toEqual(["uint32", [0, 1, 2]]);
  expect([config.name, config.state.bias.toArray()]).toEqual(["argparse.Namespace", [1]]);
  expect(sparse.toDense().toArray()).toEqual(model.w.toArray());
  expect(await w.lib.show(model.row)).toEqual([3, 4, 5]);
  model.row.data[0] = 9;
  const expected = [
    [0, 9],
    [1, 4],
    [2, 5],
  ];
  expect([model.transposed.toArray(), await w.lib.show(model.transposed)]).toEqual([expected, expected]);
  expect((await load<any>(path)).model.row.toArray()).toEqual([3, 4, 5]);
});

test("a Python checkpoint reaches Node as a handle, with no tensor read", async () => {
  const path = pathTo("model.safetensors");
  await save(path, { x: tensor([1, 2]) });
  const checkpoint = await (await w.py.import("tensorspan")).open(path);
  expect(await checkpoint.names).toEqual(["x"]);
  expect((await checkpoint.get("x")).toArray()).toEqual([1, 2]);
});
