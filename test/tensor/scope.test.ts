import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { dispose, keep, ones, scope, tensor, zeros } from "../../src/tensor/index.js";
import { adopt, currentScope, idOf, retain, snapshot } from "../../src/tensor/internal.js";
import { expectError, runProgram } from "../support.js";

const disposed = (...tensors) => tensors.map((each) => each.isDisposed);

/** Like a Python handle: a callable proxy on which any named property would be a request. */
function fakeHandle() {
  const state = { disposals: 0, names: [] };
  const handle = new Proxy(() => {}, {
    get: (_, key) => (key === Symbol.dispose ? () => state.disposals++ : void state.names.push(key)),
  });
  return { handle, state };
}

test("disposes what it made, and spares what is returned, kept or older", () => {
  const older = zeros([1]);
  let temporary, view, kept;
  const result = scope(() => {
    temporary = ones([2]);
    view = older.get(0);
    kept = keep({ inside: [zeros([1])] }).inside[0];
    return temporary.get(1);
  });
  expect(disposed(temporary, view, older, kept, result)).toEqual([true, true, false, false, false]);
  expect(result.item()).toBe(1);
});

test("finds returned tensors in any container, without running getters", () => {
  class Model {
    weight = zeros([1]);
    [Symbol.dispose]() {}
  }
  const made = [];
  const make = () => made[made.push(zeros([1])) - 1];
  const result = scope(() => {
    let deep = [make()];
    for (let i = 0; i < 50_000; i++) deep = [deep];
    const tree = { deep, map: new Map([[make(), new Set([make()])]]), model: new Model() };
    return Object.defineProperty(Object.assign(tree, { tree }), "trap", { enumerable: true, get: expect.unreachable });
  });
  expect(disposed(...made, result.model.weight)).toEqual([false, false, false, false]);
});

test("a returned typed array keeps its values", () => {
  expect(scope(() => tensor([1, 2, 3]).data.subarray(1))).toEqual(Float32Array.of(2, 3));
});

test("an inner scope's result belongs to the outer scope, and a kept tensor to neither", () => {
  let inner, kept;
  scope(() => {
    [inner, kept] = scope(() => [zeros([1]), keep(zeros([1]))]);
    expect(inner.isDisposed).toBe(false);
  });
  expect(disposed(inner, kept)).toEqual([true, false]);
});

test("cleans up after a throw or a rejection", async () => {
  const made = [];
  const failing = () => {
    made.push(zeros([1]));
    throw new Error("failed");
  };
  expect(() => scope(failing)).toThrow("failed");
  await expect(scope(() => setTimeout(1).then(failing))).rejects.toThrow("failed");
  expect(disposed(...made)).toEqual([true, true]);
  expectError(() => scope(1), "ERR_INVALID_ARGUMENT");
});

test("concurrent async scopes each dispose only their own", async () => {
  const first = Promise.resolve();
  let quick, slow;
  const quickScope = scope(async () => {
    await first;
    quick = zeros([1]);
  });
  const slowScope = scope(async () => {
    await first;
    slow = zeros([1]);
    await quickScope;
    expect(disposed(quick, slow)).toEqual([true, false]);
    return zeros([1]);
  });
  const outside = zeros([1]);
  const result = await slowScope;
  expect(disposed(slow, outside, result)).toEqual([true, false, false]);
});

test("work that outlives its scope keeps its tensors", async () => {
  const { ended, late } = scope(() => ({ ended: currentScope(), late: setTimeout(1).then(() => zeros([1])) }));
  await scope(() => late.then(() => {}));
  expect(disposed(await late, ended.track(zeros([1])))).toEqual([false, false]);
});

test("handles are disposed, returned and kept without reading a name", () => {
  const [dropped, returned, kept] = [fakeHandle(), fakeHandle(), fakeHandle()];
  scope(() => {
    for (const { handle } of [dropped, returned, kept]) currentScope().track(handle);
    keep([kept.handle]);
    return returned.handle;
  });
  expect([dropped, returned, kept].map(({ state }) => state.disposals)).toEqual([1, 0, 0]);
  dispose({ handles: [kept.handle, kept.handle] });
  expect(kept.state.disposals).toBe(1);
  expect(
    [dropped, returned, kept].flatMap(({ state }) => state.names.filter((name) => typeof name === "string")),
  ).toEqual([]);
});

test("dispose reaches everything in a tree, even past a failure", () => {
  const [a, b] = [zeros([1]), zeros([1])];
  const broken = {
    [Symbol.dispose]() {
      throw new Error("broken");
    },
  };
  expect(() => dispose([broken, null, 1, { a }, new Map([["b", b]])])).toThrow("broken");
  expect(disposed(a, b)).toEqual([true, true]);
});

test("the bridge's references are in no scope, and an old id names nothing", () => {
  let made, id;
  scope(() => {
    const original = zeros([1]);
    id = idOf(original);
    made = [retain(original), snapshot(Int8Array.of(1))];
  });
  expect(disposed(...made)).toEqual([false, false]);
  expectError(() => adopt(id), "ERR_DISPOSED");
});

test("promise hooks are off again once no scope is open", async () => {
  // Promises get async ids of their own only while hooks are on.
  const states = await runProgram(`
    import { executionAsyncId } from "node:async_hooks";
    import { setTimeout } from "node:timers/promises";
    const hooked = async () => (await setTimeout(1), await null, executionAsyncId()) !== (await null, executionAsyncId());
    const before = await hooked();
    const during = await T.scope(hooked);
    console.log(JSON.stringify([before, during, await hooked()]));
  `);
  // Later versions of Node follow a context without hooks.
  expect(states).toEqual([false, process.versions.node.startsWith("20.") || expect.any(Boolean), false]);
});
