import { afterAll, beforeAll, expect, test } from "vitest";
import { dispose, kwargs, scope, Tensor } from "../../src/index.js";
import type { Subject } from "./kind.js";

const isHandle = (value) => typeof value === "function" && String(value).startsWith("[Python ");

export function keptResults(w: Subject) {
  let kept, plain;
  beforeAll(async () => {
    kept = await w.py.import("./operations.py", { result: "handle" });
    plain = await w.py.import("./operations.py");
  });
  afterAll(() => dispose([kept, plain]));

  test("each call on the module gives a handle, unless it asks for a value", () =>
    scope(async () => {
      const results = [await kept.later(1), await kept.Layer.name(), await w.py.call(kept.later, [1])];
      expect(results.map(String)).toEqual(["[Python int]", "[Python str]", "[Python int]"]);
      expect(await kept.later(1, kwargs({}, { result: "value" }))).toBe(1);
      expect(await w.py.call(kept.later, [1], { result: "value" })).toBe(1);
      expect(await plain.later(1)).toBe(1);
    }));

  test("the handles that come from it keep arrays in Python at any depth, and give the rest as values", () =>
    scope(async () => {
      const layer = await kept.Layer();
      const { size, arrays, next } = await layer.outputs();
      expect([size, await layer.size, await kept.Layer.size]).toEqual([2, 2, 2]);
      const found = [
        arrays[0],
        await layer.weight,
        await next.weight,
        await kept.shared_layer.weight,
        await w.py.getattr(layer, "weight"),
        await w.py.getitem(layer, 0),
        await w.py.call(layer.__getitem__, [0]),
        await w.py.eval`${layer}.weight`,
        await w.py.eval`${{ layers: [layer] }}["layers"][0].weight`,
        await (await w.py.eval`${layer}`).weight,
      ];
      for await (const item of layer) found.push(item);
      for await (const item of await layer.__iter__()) found.push(item);
      expect(found.map(isHandle)).toEqual(Array(12).fill(true));
      expect(await w.py.value(layer.weight)).toBeInstanceOf(Tensor);
      expect((await layer.outputs(kwargs({}, { result: "value" }))).arrays[0]).toBeInstanceOf(Tensor);
      expect(await (await plain.Layer()).weight).toBeInstanceOf(Tensor);
    }));
}
