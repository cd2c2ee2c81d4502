import { setTimeout } from "node:timers/promises";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { expectRejection } from "../bridge/support.js";
import { eventually } from "../process/support.js";
import type { Subject } from "./kind.js";

async function gather(iterable, items = []) {
  for await (const item of iterable) items.push(item);
  return items;
}

export function generators(w: Subject) {
  beforeEach(() => w.lib.take_log());

  describe.each(["numbers", "numbers_async"])("the generator %s", (name) => {
    test("an iterator gets ready in its __iter__, for each loop", async () => {
      using countdown = await w.lib.Countdown();
      const seen: number[] = [];
      for (let i = 0; i < 2; i++) for await (const left of countdown) seen.push(left);
      expect(seen).toEqual([1, 0, 1, 0]);
    });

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

  describe("a paused iterator's modes", () => {
    let lib;
    beforeAll(async () => void (lib = await w.py.import("./isolation.py")));
    beforeEach(() => Promise.all([lib.take_log(), lib.set_precision(20)]));

    test.each(["precisions", "precisions_async", "precisions_mapped"])("stay within %s", async (name) => {
      const handles = [await lib[name](3), await lib[name](5)];
      const [first, second] = handles.map((handle) => handle[Symbol.asyncIterator]());
      for (let round = 0; round < 2; round++) {
        const seen = [(await first.next()).value, (await second.next()).value, await lib.precision()];
        expect(seen).toEqual([3, 5, 20]);
      }
      await lib.set_precision(30);
      await first.return();
      for (const handle of handles) w.py.release(handle);
      await eventually(async () => expect(await lib.log).toEqual([3, 5]));
      expect(await lib.precision()).toBe(30);
    });

    test("hold for its methods, for next, and for a call that is given it", async () => {
      using steps = await lib.precisions(3);
      expect([await steps.send(null), await lib.precision()]).toEqual([3, 20]);
      expect([await w.py.call("builtins:next", [steps]), await lib.precision()]).toEqual([3, 20]);
      expect([await w.lib.evaluate("next(x)", steps), await lib.precision()]).toEqual([3, 20]);
      await lib.set_precision(30);
      await steps.close();
      expect([await lib.take_log(), await lib.precision()]).toEqual([[3], 30]);
    });

    test("stay within it when it is stepped inside a callback", async () => {
      using steps = await lib.precisions(3);
      const inside = await w.lib.apply(async () => [await steps.send(null), await lib.precision()]);
      expect([...inside, await lib.precision(), await steps.send(null)]).toEqual([3, 20, 20, 3]);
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
