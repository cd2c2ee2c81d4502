import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { scope, spawn, stats, zeros } from "../../src/index.js";
import { python } from "../process/support.js";
import { collect } from "../support.js";
import { discarding } from "./support.js";

const SIDE = 512;
const SETUP = `
import numpy as np, tensorspan
def ordinary(): return np.arange(${SIDE ** 2}, dtype="float32").reshape(${SIDE}, -1).copy(order="K")
def shared():
    out = tensorspan.empty((${SIDE}, ${SIDE}))
    out[:] = ordinary()
    return out
kept = []
def keep(x):
    kept.append(x)
    return x`;

let py;
beforeAll(async () => {
  py = await spawn({ python });
  await py.call("builtins:exec", [SETUP]);
});
afterAll(() => py.close());

async function run(source, ...args) {
  using callee = await py.call("builtins:eval", [`lambda *args: ${source}`]);
  return await callee(...args);
}

/** The bytes that Node keeps alive on account of the tensors that `work` gives, and the last element of each. */
function heldBy(work) {
  return scope(async () => {
    await collect();
    const before = stats().liveBytes;
    const parts = [await work()].flat();
    return [stats().liveBytes - before, parts.map((part) => part.toArray().flat().at(-1))];
  });
}

const ROW = 4 * SIDE;
const LAST_ROW = SIDE * (SIDE - 1);
const PARTS = [
  ["x[1]", ROW, [2 * SIDE - 1]],
  ["x[:, 1]", ROW, [LAST_ROW + 1]],
  ["x[:0]", 0, [undefined]],
  ["[x[0], x[-1]]", 2 * ROW, [SIDE - 1, SIDE ** 2 - 1]],
  ["[x[:, 0], x[:, 1]]", 2 * ROW, [LAST_ROW, LAST_ROW + 1]],
  ["[x[:, 0], x[3, 1:]]", 2 * ROW - 4, [LAST_ROW, 4 * SIDE - 1]],
  ["[x[:2], x[1]]", 2 * ROW, [2 * SIDE - 1, 2 * SIDE - 1]],
] as const;

describe.each(["ordinary", "shared"])("a small part of a temporary from %s()", (maker) => {
  // From then on, an array of this size is born shared.
  beforeAll(() => discarding(() => run("ordinary()")));

  it.each(PARTS)("keeps only its own bytes, as %s", async (part, bytes, last) => {
    expect(await heldBy(() => run(`(lambda x: ${part})(${maker}())`))).toEqual([bytes, last]);
  });

  it.each(["[x[:2], x[1]]", "[x[:, 0], x[1]]"])("still aliases another, as %s", (parts) =>
    scope(async () => {
      const [first, second] = await run(`(lambda x: ${parts})(${maker}())`);
      second.data[0] = -1;
      expect(first.toArray().flat()).toContain(-1);
    }),
  );
});

it.each(PARTS)("%s of an argument that nobody else holds keeps only its own bytes", async (part, bytes, last) => {
  const values = Float32Array.from({ length: SIDE ** 2 }, (_, i) => i);
  expect(await heldBy(() => run(`(lambda x: ${part})(args[0].reshape(${SIDE}, -1))`, values))).toEqual([bytes, last]);
});

it("a callback's argument keeps only its own bytes", async () => {
  await discarding(() => run("ordinary()"));
  const before = stats().liveBytes;
  expect(await scope(() => run("args[0](ordinary()[1])", () => stats().liveBytes - before))).toBe(ROW);
});

it("a row stays shared while Node or Python holds the rest", () =>
  scope(async () => {
    const x = zeros([SIDE ** 2]);
    (await run("args[0][:4]", x)).data[0] = -1;
    (await run("keep(shared())[0]")).data[0] = -2;
    expect([x.data[0], await run("float(kept.pop()[0, 0])")]).toEqual([-1, -2]);
  }));
