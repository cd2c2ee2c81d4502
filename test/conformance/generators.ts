import { setTimeout } from "node:timers/promises";
import { beforeEach, describe, expect, test } from "vitest";
import { expectRejection } from "../bridge/support.js";
import type { Subject } from "./kind.js";

async function gather(iterable, items = []) {
  for await (const item of iterable) items.push(item);
  return items;
}

export function generators(w: Subject) {
  beforeEach(() => w.lib.take_log());

  describe.each(["numbers", "numbers_async"])("the generator %s", (name) => {
    test("gives its items in order", async () => {
      expect(await gather(await w.lib[name](3))).toEqual([0, 1, 2]);
    });

    test("runs no further than its consumer has asked", async () => {
      const iterator = (await w.lib[name](100))[Symbol.asyncIterator]();
      await iterator.next();
      await setTimeout(50);
      expect(await w.lib.take_log()).toEqual([0]);
      await iterator.return();
    });

    test("passes an error raised halfway to for await", async () => {
      const items = [];
      await expectRejection(gather(await w.lib[name](5, 2), items), "ERR_PYTHON", "halfway");
      expect([items, await w.lib.take_log()]).toEqual([
        [0, 1],
        [0, 1, "finally"],
      ]);
    });

    test("runs its finally when the consumer breaks early", async () => {
      for await (const item of await w.lib[name](100)) if (item === 1) break;
      expect(await w.lib.take_log()).toEqual([0, 1, "finally"]);
    });
  });

  test("an iterable can be walked again, also as a member", async () => {
    using range = await w.py.call("builtins:range", [2]);
    expect([await gather(range), await gather(range)].flat()).toEqual([0, 1, 0, 1]);
    using counter = await w.lib.Counter();
    expect(await gather(counter.items)).toEqual(["a"]);
    expect(counter[Symbol.asyncIterator]).toBeUndefined();
  });

  test("None is an item like any other", async () => {
    expect(await gather(await w.lib.evaluate("iter([None, None])"))).toEqual([null, null]);
  });
}
