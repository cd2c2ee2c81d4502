import { inspect } from "node:util";
import { expect, test } from "vitest";
import { keep, kwargs, scope, zeros } from "../../src/index.js";
import { collect, expectError } from "../support.js";
import { expectRejection } from "../bridge/support.js";
import { spawnInFixtures, type Subject } from "./kind.js";

export function handles(w: Subject) {
  test("a handle reads attributes, calls methods and is called", async () => {
    using counter = await w.lib.Counter(kwargs({ start: 1 }));
    expect(await counter.add(2, kwargs({ times: 3 }))).toBe(7);
    expect(await counter.count).toBe(7);
    expect(await counter(1)).toBe(8);
    expect(await counter.items.get("a")).toBe(1);
    expect(await w.lib.echo([counter.count])).toEqual([7]);
    await expectRejection(Promise.resolve(counter.absent), "ERR_PYTHON", "AttributeError");
    await expectRejection(counter["\ud800"](), "ERR_PYTHON", "AttributeError");
  });

  test("names that JavaScript functions have belong to Python, and getattr reaches the reserved ones", async () => {
    using counter = await w.lib.Counter();
    expect([await counter.name, await counter.length]).toEqual(["counter", 7]);
    expect(await counter.call()).toBe("a method like any other");
    expect(counter.then).toBeUndefined();
    expect(await w.py.getattr(counter, "then")).toBe("reserved");
  });

  test("logging a handle calls nothing", async () => {
    using counter = await w.lib.Counter();
    await w.lib.take_log();
    expect(inspect({ counter, member: counter.a.b })).toBe(
      "{ counter: [Python Counter], member: [Python member Counter.a.b] }",
    );
    expect(JSON.stringify({ counter })).toBe('{"counter":"[Python Counter]"}');
    expect([String(counter), counter.toString()]).toEqual(["[Python Counter]", "[Python Counter]"]);
    expect(await w.lib.take_log()).toEqual([]);
  });

  test("the worker sets attributes and items, which assignment refuses to", async () => {
    using counter = await w.lib.Counter();
    await w.py.setattr(counter, "count", 4);
    await w.py.setitem(counter.items, "b", [2]);
    expect([await counter.count, await w.py.getitem(counter.items, "b")]).toEqual([4, [2]]);
    expectError(() => (counter.count = 1), "ERR_UNSUPPORTED", "py.setattr");
    expectError(() => delete counter.count, "ERR_UNSUPPORTED", "delattr");
  });

  test("any result can stay in Python and be fetched later", async () => {
    using list = await w.lib.echo([1], kwargs({}, { result: "handle" }));
    await list.append(2);
    expect(await w.py.value(list)).toEqual([1, 2]);
    using counter = await w.lib.Counter();
    await expectRejection(w.py.value(counter), "ERR_VALUE", "Counter has no JavaScript value");
    using table = zeros([128, 2]);
    await expectRejection(w.py.mimeBundle(table), "ERR_INVALID_ARGUMENT", /got Tensor float32\[128, 2\] \.{4}$/);
  });

  test("an object that appears twice in a result is one handle", async () => {
    const [first, second] = await w.lib.evaluate("[Counter()] * 2");
    expect(first === second).toBe(true);
    w.py.release(first);
  });

  test("release frees the object after the calls already made, and may be repeated", async () => {
    const counter = await w.lib.Counter();
    const pending = [w.py.call("time:sleep", [0.05]), counter.add()];
    w.py.release(counter);
    w.py.release(counter);
    expect(await Promise.all(pending)).toEqual([null, 1]);
    expect(await w.lib.count_alive()).toBe(0);
    await expectRejection(counter.add(), "ERR_DISPOSED", "released");
    await expectRejection(w.lib.echo({ counter }), "ERR_DISPOSED", "args[0].counter");
    expectError(() => w.py.release(w.lib.echo), "ERR_INVALID_ARGUMENT");
  });

  test("the worker's count of handles rises and falls with them", async () => {
    await collect();
    const count = async () => (await w.py.stats()).handles;
    const before = await count();
    const made = await Promise.all(Array.from({ length: 20 }, () => w.lib.Counter()));
    expect(await count()).toBe(before + 20);
    for (const counter of made) w.py.release(counter);
    expect(await count()).toBe(before);
  });

  test("a scope frees the handles that it neither returns nor keeps", async () => {
    let kept;
    using returned = await scope(async () => {
      await w.lib.Counter();
      kept = keep(await w.lib.Counter(1));
      return await w.lib.Counter(2);
    });
    expect([await w.lib.count_alive(), await kept.count, await returned.count]).toEqual([2, 1, 2]);
    w.py.release(kept);
  });

  test("the collector frees forgotten handles, but not one whose member is held", async () => {
    const add = await (async () => {
      await Promise.all(Array.from({ length: 50 }, () => w.lib.Counter()));
      return [(await w.lib.Counter(5)).add];
    })();
    await expect.poll(() => collect().then(() => w.lib.count_alive()), { timeout: 10_000 }).toBe(1);
    expect(await add.pop()()).toBe(6);
    await expect.poll(() => collect().then(() => w.lib.count_alive()), { timeout: 10_000 }).toBe(0);
  });

  test("a handle of another worker is refused", async () => {
    await using other = await spawnInFixtures();
    using foreign = await other.call("builtins:object");
    await expectRejection(w.lib.echo([foreign]), "ERR_VALUE", /args\[0\]\[0\].*another worker/);
    await expectRejection(w.py.call(foreign), "ERR_VALUE", "another worker");
  });
}
