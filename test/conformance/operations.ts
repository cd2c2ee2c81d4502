import assert from "node:assert";
import { format, inspect } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { ellipsis, slice, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { expectError } from "../support.js";
import type { Subject } from "./kind.js";

export function operations(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./operations.py");
  });

  test("len, contains, repr, getattr, getitem and value take a handle, a member or a value", async () => {
    using list = await w.py.call("builtins:list", [[3, "a"]], { result: "handle" });
    using box = await lib.Box();
    await w.py.setattr(box, "list", list);
    for (const subject of [list, box.list, [3, "a"]]) {
      expect(await w.py.len(subject)).toBe(2);
      expect([await w.py.contains(subject, "a"), await w.py.contains(subject, 4)]).toEqual([true, false]);
      expect(await w.py.repr(subject)).toBe("[3, 'a']");
      expect(await w.py.getitem(subject, -1)).toBe("a");
      expect(await w.py.value(subject, { timeout: 60_000 })).toEqual([3, "a"]);
      using count = await w.py.getattr(subject, "count");
      expect(await count(3)).toBe(1);
    }
    expect(await w.py.value({ list, text: "a.b" })).toEqual({ list: [3, "a"], text: "a.b" });
    await expectRejection(w.py.len(box), "ERR_PYTHON", "has no len");
    await expect(w.py.value(list, { signal: AbortSignal.abort("stop") })).rejects.toBe("stop");
  });

  test("a length is exact at any size", async () => {
    for (const [args, length] of [
      [[2 ** 40], 2 ** 40],
      [[2n ** 53n + 1n], 2n ** 53n + 1n],
      [[10n ** 30n, 0, -7], 10n ** 30n / 7n + 1n],
    ]) {
      using range = await w.py.call("builtins:range", args);
      expect(await w.py.len(range)).toBe(length);
    }
    using endless = await lib.Endless();
    expect(await w.py.len(endless)).toBe(2n ** 70n);
  });

  test("isinstance takes a handle, a member, a target or an array of them", async () => {
    using box = await lib.Box();
    using Box = await lib.Box;
    for (const classes of [Box, lib.Box, "./operations.py:Box", [lib.Keys, "builtins:int", Box]]) {
      expect(await w.py.isinstance(box, classes)).toBe(true);
    }
    expect([await w.py.isinstance(box, [lib.Keys]), await w.py.isinstance(box, [])]).toEqual([false, false]);
    expect(await w.py.isinstance({}, "collections.abc:Mapping")).toBe(true);
    await expectRejection(w.py.isinstance(box, "Box"), "ERR_INVALID_ARGUMENT", "package.module:name");
    await expectRejection(w.py.isinstance(box, box), "ERR_PYTHON", "TypeError");
  });

  test("an array that holds a slice or an ellipsis is a tuple key, and any other is a list", async () => {
    using keys = await lib.Keys();
    using part = await w.py.call("builtins:slice", [0, 2]);
    expect(await w.py.getitem(keys, [part, 1])).toBe("(slice(0, 2, None), 1)");
    expect(await w.py.getitem(keys, [ellipsis, 1])).toBe("(Ellipsis, 1)");
    expect(await w.py.getitem([1, 2, 3], slice(1, 3))).toEqual([2, 3]);
    expect(await w.py.getitem(keys, [0, 1])).toBe("[0, 1]");
    await w.py.setitem(keys, [1, slice(0, 2)], 0);
    expect(await keys.assigned).toBe("(1, slice(0, 2, None))");
  });

  test("setattr and setitem refuse what Python would only have a copy of", async () => {
    using x = tensor([1, 2]);
    await expectRejection(w.py.setitem([1], 0, 2), "ERR_INVALID_ARGUMENT", "temporary");
    await expectRejection(w.py.setattr({ a: 1 }, "a", 2), "ERR_INVALID_ARGUMENT", "temporary");
    await expectRejection(w.py.setattr(x, "requires_grad", true), "ERR_INVALID_ARGUMENT", "temporary");
    if (w.sharesMemory) await w.py.setitem(x, 0, 7);
    else await expectRejection(w.py.setitem(x, 0, 7), "ERR_INVALID_ARGUMENT", "temporary");
    expect(x.toArray()).toEqual([w.sharesMemory ? 7 : 1, 2]);
    if (w.isPool) await expectRejection(w.py.setitem(lib.settings, "a", 1), "ERR_UNSUPPORTED", "setup");
  });

  test("arithmetic and comparison on a handle throw, and name the template", async () => {
    using box = await lib.Box();
    const mistakes = [(h) => h + 1, (h) => h * 2, (h) => -h, (h) => h < 3, Number, Math.abs];
    for (const mistake of mistakes) {
      expectError(() => mistake(box), "ERR_UNSUPPORTED", "py.eval`");
      expectError(() => mistake(box.size), "ERR_UNSUPPORTED", /Box\.size.*await.*py\.eval`/);
    }
    expect([`${box}`, String(box.size), [box].join(), format("%s", box)]).toEqual([
      "[Python Box]",
      "[Python member Box.size]",
      "[Python Box]",
      "[Python Box]",
    ]);
  });

  test("spreading a handle throws, while printing and comparing one work", async () => {
    using first = await lib.Box();
    using second = await lib.Box();
    expectError(() => ({ ...first }), "ERR_UNSUPPORTED", "kwargs(mapping)");
    expectError(() => Object.assign({}, first.items), "ERR_UNSUPPORTED", "kwargs(mapping)");
    expect(Object.keys(first)).toEqual([]);
    expect(inspect(first, { showHidden: true, getters: true })).toBe("[Python Box]");
    expect({ first }).toEqual({ first });
    assert.deepStrictEqual({ first }, { first });
    expect(() => expect([first]).toEqual([second])).toThrow("to deeply equal");
    expect(() => expect(first).toBe(second)).toThrow("to be");
    expect(() => assert.deepStrictEqual([first], [second])).toThrow(assert.AssertionError);
  });
}
