import { inspect } from "node:util";
import { expect, test } from "vitest";
import * as T from "../../src/index.js";
import { DISPLAY } from "../../src/mime.js";
import { counters, driverTest } from "./support.js";

const device = "cuda:0";

async function codeOf(action) {
  try {
    await action();
  } catch (error: any) {
    return error.code === "ERR_DEVICE" && /toDevice\("cpu"\).*Python/.test(error.message) ? error.code : error.message;
  }
  return "ok";
}

function membersOf(object): string[] {
  if (object === Object.prototype) return [];
  return [...Object.getOwnPropertyNames(object), ...membersOf(Object.getPrototypeOf(object))];
}

const WORKING =
  `constructor contents dtype device shape strides rank size byteLength isShared isContiguous isFortranContiguous
  isReadOnly isDisposed clone share detach contiguous toDevice toString reshape flatten flattenFrom flattenTo flattenAll
  broadcastTo broadcastLeft squeeze unsqueeze get narrow slice transpose t permute`.split(/\s+/);

// The largest is past the size from which kernels use several threads.
test.each([0, 1, 4096])("every member of a tensor of %i rows on a GPU works, or says to move it", (rows) =>
  T.scope(async () => {
    const t = T.empty([rows, 256], { device });
    const given = {
      toString: [],
      toDevice: ["cpu"],
      reshape: [[rows, 16, 16]],
      broadcastTo: [[2, rows, 256]],
      broadcastLeft: [[2]],
      permute: [[1, 0]],
      narrow: [1, 0, 2],
      transpose: [0, 1],
      astype: ["float32"],
      quantize: ["q8_0"],
      quantizeAsync: ["q8_0"],
      matmul: [t.t()],
      matmulAsync: [t.t()],
      indexSelect: [1, [0]],
      where: [1, 2],
      equal: [t],
      allclose: [t],
    };
    for (const name of ["flattenFrom", "flattenTo", "unsqueeze", "softmax", "topk"]) given[name] = [1];
    for (const name of "add sub mul div floorDiv pow eq ne lt le gt ge".split(" ")) given[name] = [2];

    const names = membersOf(t).filter((name) => !["constructor", "dispose", "toDLPack", "backward"].includes(name));
    expect(names.length).toBeGreaterThan(70);
    for (const name of names) {
      const code = await codeOf(() => (typeof t[name] === "function" ? t[name](...(given[name] ?? [])) : t[name]));
      expect([name, code]).toEqual([name, WORKING.includes(name) ? "ok" : "ERR_DEVICE"]);
    }
  }),
);

test.each([0, 64])("an operand of %i rows on a GPU is refused", (rows) =>
  T.scope(async () => {
    const host = T.zeros([rows, 256]);
    const there = T.zeros([rows, 256], { device });
    const indices = T.zeros([rows], { dtype: "int64", device });
    const weights = T.zeros([2, 256]).quantize("q8_0");
    const moved = T.quantizedTensor({ dtype: "q8_0", shape: [2, 256], blocks: await weights.blocks.toDevice(device) });
    for (const action of [
      () => host.add(there),
      () => T.sub(1, there),
      () => T.where(host.eq(0), there, 0),
      () => host.matmul(there.t()),
      () => host.indexSelect(1, indices),
      () => T.cat([host, there]),
      () => T.stack([there, there]),
      () => weights.matmulT(there),
      () => weights.matmulTAsync(there),
      () => weights.dequantizeRows(indices),
      () => moved.dequantize(),
      () => moved.dequantizeAsync(),
      () => moved.matmulT(host),
      () => T.sparseCoo({ values: indices, coords: T.zeros([1, rows], { dtype: "int64" }), shape: [3] }),
      () => T.sparseCsr({ values: T.zeros([rows]), indices, indptr: [0, rows], shape: [1, 3] }),
    ]) {
      expect([String(action), await codeOf(action)]).toEqual([String(action), "ERR_DEVICE"]);
    }
  }),
);

driverTest("printing and display give the dtype, shape and device, and read nothing", () => {
  using t = T.zeros([2, 3], { device });
  const before = counters().downloadBytes;
  expect(inspect(t)).toBe("Tensor float32[2, 3] on cuda:0");
  for (const text of Object.values(t[DISPLAY]())) expect(text).toMatch(/float32\[2, 3\].*cuda:0/s);
  expect(counters().downloadBytes).toBe(before);
});
