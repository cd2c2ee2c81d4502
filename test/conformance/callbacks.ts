import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { kwargs } from "../../src/index.js";
import { collect } from "../support.js";
import { expectRejection } from "../bridge/support.js";
import type { Subject } from "./kind.js";

function raise(thrown) {
  return () => {
    throw thrown;
  };
}

export function callbacks(w: Subject) {
  test("a callback gets Python's arguments, with keywords as a last object", async () => {
    expect(await w.lib.apply((...args) => args, 1, "a", kwargs({ b: 2 }))).toEqual([1, "a", { b: 2 }]);
    expect(await w.lib.apply(() => {})).toBeNull();
  });

  test("Python waits for an async callback", async () => {
    expect(await w.lib.apply((value) => setTimeout(20, value + 1), 1)).toBe(2);
  });

  test("a callback can call the worker, at depth and past calls that are queued", async () => {
    const factorial = async (n) => (n === 0 ? await w.lib.echo_async(1) : n * (await w.lib.apply(factorial, n - 1)));
    expect(await Promise.all([w.lib.apply(factorial, 10), w.lib.echo("queued")])).toEqual([3628800, "queued"]);
  });

  test("what a callback throws is an exception in Python, and the cause of the rejection", async () => {
    const thrown = new RangeError("from JavaScript");
    expect(await w.lib.catch(raise(thrown))).toEqual(["RangeError: from JavaScript", thrown.stack]);
    const error = await expectRejection(w.lib.apply(raise(thrown)), "ERR_PYTHON", "JavaScriptError: RangeError");
    expect(error.cause).toBe(thrown);
    await expectRejection(w.lib.apply(raise(Object.create(null))), "ERR_PYTHON", "cannot be printed");
    const unsendable = () => /a/;
    await expectRejection(w.lib.apply(unsendable), "ERR_PYTHON", "the callback's result");
  });

  test("a callback that throws leaves none of its caller's objects alive", async () => {
    await expectRejection(w.lib.apply_holding(raise(new Error("no"))), "ERR_PYTHON");
    expect(await w.lib.count_alive()).toBe(0);
  });

  test("a function comes back as itself, and is equal to itself in Python", async () => {
    const callback = () => 1;
    expect(await w.lib.echo(callback)).toBe(callback);
    expect(await w.lib.echo(callback, kwargs({}, { result: "handle" }))).toBe(callback);
    expect(await w.py.call("operator:eq", [callback, callback])).toBe(true);
  });

  test("a callback lives while Python keeps it, and is released afterwards", async () => {
    const weak = await (async () => {
      const callback = () => "kept";
      await w.lib.kept.append(callback);
      return new WeakRef(callback);
    })();
    await collect();
    expect(await w.lib.evaluate("kept.pop()()")).toBe("kept");
    await expect.poll(() => collect().then(() => weak.deref() === undefined), { timeout: 10_000 }).toBe(true);
  });

  test.runIf(!w.hasThreads)("Python has no threads", () =>
    expectRejection(
      w.lib.call_later(() => {}),
      "ERR_PYTHON",
      "thread",
    ),
  );

  test.runIf(w.hasThreads)("an async def calls back through a thread", async () => {
    expect(await w.lib.apply_async((value) => setTimeout(20, value + 1), 2)).toBe(3);
  });

  test.runIf(w.hasThreads)("Python's threads can call back at once, and call the worker from there", async () => {
    const values = Array.from({ length: 100 }, (_, i) => i);
    const doubled = await w.lib.map_in_threads(async (value) => 2 * (await w.lib.echo(value)), values);
    expect(doubled).toEqual(values.map((value) => 2 * value));
  });

  test.runIf(w.hasThreads)("a Python thread can call back when no call is pending", async () => {
    expect(await new Promise((resolve) => w.lib.call_later(resolve))).toBe("later");
  });
}
