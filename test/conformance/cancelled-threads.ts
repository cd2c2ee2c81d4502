import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { kwargs } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { signalled } from "../connect/support.js";
import { failureOf } from "../process/support.js";
import type { Subject } from "./kind.js";

async function gather(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

export function cancelledThreads(w: Subject) {
  let lib;
  beforeAll(async () => void (lib = await w.py.import("./askers.py")));
  afterEach(() => lib.end_askers());

  const expectTold = (name) =>
    vi.waitFor(async () => expect(await lib.ask(name)).toBe(true), { timeout: 10_000, interval: 2 });

  /** Aborts a call once it has called the function that it is given. */
  async function abort(call) {
    const stop = new AbortController();
    expect(await failureOf(call(() => stop.abort("enough"), kwargs({}, { signal: stop.signal })))).toBe("enough");
  }

  /** Control messages keep their order, so when one cancel has been obeyed, so has all that was sent before it. */
  async function expectNotTold(...names) {
    await abort((started, limit) => lib.call_async("later", "task", started, limit));
    await expectTold("later");
    await w.py.eval`${lib}.askers.pop("later").put(None)`;
    for (const name of names) expect([name, await lib.ask(name)]).toEqual([name, false]);
  }

  test("it is false in a call that goes well", async () => {
    expect(await w.py.call("tensorspan:cancelled")).toBe(false);
  });

  test("it is true while a generator that was left cleans up", async () => {
    expect(await gather(await lib.asks_in_finally())).toEqual([0]);
    for await (const _ of await lib.asks_in_finally()) break;
    await abort(async (started, limit) => gather(await lib.asks_in_finally(started, limit)));
    await vi.waitFor(async () => expect(await lib.seen).toEqual([false, true, true]));
  });

  const threaded = [
    ["call", "thread"],
    ["call", "grandchild"],
    ["call_async", "thread"],
    ["call_async", "to_thread"],
  ];
  test.each([["call_async", "task"], ...(w.hasThreads ? threaded : [])])(
    "a cancelled %s tells its %s for good, and no other call's",
    async (name, how) => {
      await lib[name]("before", how);
      await abort((started, limit) => lib[name]("cancelled", how, started, limit));
      await expectTold("cancelled");
      await lib[name]("after", how);
      await expectNotTold("before", "after");
      expect(await lib.ask("cancelled")).toBe(true);
    },
  );

  if (!w.hasThreads) return;

  test("an executor's job belongs to the call that submitted it, whichever started the thread", async () => {
    for (let round = 0; round < 2; round++) {
      await abort((started, limit) => lib.call("cancelled", "job", started, limit));
      await expectTold("cancelled");
      await lib.end_askers();
      await lib.call("next", "job");
      await expectNotTold("next");
      await lib.end_askers();
    }
  });

  test("a thread that an import starts belongs to no call", async () => {
    await abort((started, limit) => lib.import_then_spin(started, limit));
    await expectNotTold("import");
  });

  test.each(["call_back", "call_back_async", "call_back_from_thread"])(
    "a call made inside the callback of %s has its own threads",
    async (name) => {
      await lib[name]("outer", async () => {
        const stop = new AbortController();
        const cancelled = lib.call_back("inner", () => stop.abort("enough"), kwargs({}, { signal: stop.signal }));
        expect(await failureOf(cancelled)).toBe("enough");
      });
      await expectTold("inner");
      await expectNotTold("outer");
    },
  );

  describe.each(["generator", "async_generator", "streamer", "async_streamer"])("the thread of %s", (name) => {
    async function started(...args) {
      const handle = await lib[name](...args);
      const steps = handle[Symbol.asyncIterator]();
      await steps.next();
      return { handle, steps };
    }

    test("is told of an abort between steps, while the worker is busy, and another stream's is not", async () => {
      const stop = new AbortController();
      const streams = [await started("left", kwargs({}, { signal: stop.signal })), await started("other")];
      expect(await lib.wait_until_told("left", () => stop.abort("enough"))).toBe(true);
      await expectNotTold("other");
      for (const { steps } of streams) await steps.return();
    });

    test("is told of a break and of a dispose, while the worker is busy", async () => {
      const [broken, disposed] = [await started("broken"), await started("disposed")];
      const [begun, hasBegun] = signalled();
      const [isTold] = await Promise.all([
        lib.wait_until_told("broken", begun),
        hasBegun.then(() => broken.steps.return()),
      ]);
      expect(isTold).toBe(true);
      expect(await lib.wait_until_told("disposed", () => w.py.release(disposed.handle))).toBe(true);
    });

    test("is told of an abort during a step", async () => {
      await abort(async (begun, limit) => gather(await lib[name]("left", begun, limit)));
      await expectTold("left");
    });

    test("is not told once the stream has ended", async () => {
      const stop = new AbortController();
      const handle = await lib[name]("ended", kwargs({}, { signal: stop.signal }));
      expect(await gather(handle)).toEqual([0, 1]);
      stop.abort("late");
      w.py.release(handle);
      await expectNotTold("ended");
    });
  });

  test("a step's timeout tells the stream's thread", { tags: ["slow"] }, async () => {
    using steps = await lib.streamer("left", () => {}, kwargs({}, { timeout: 1000 }));
    await expectRejection(gather(steps), "ERR_TIMEOUT");
    await expectTold("left");
  });

  test.each(["generator", "streamer"])("a %s that Python has taken over outlives its handle", async (name) => {
    const inner = await lib[name]("inner");
    expect(await inner.__next__()).toBe(0);
    using outer = await lib.doubled(inner);
    w.py.release(inner);
    await expectNotTold("inner");
    expect(await gather(outer)).toEqual([2]);
  });

  test("a stream that was stepped to its end by hand has ended", async () => {
    const steps = await lib.streamer("ended");
    for (const item of [0, 1]) expect(await steps.__next__()).toBe(item);
    await expectRejection(steps.__next__(), "ERR_PYTHON");
    w.py.release(steps);
    await expectNotTold("ended");
  });

  test("a stream with two handles, and a call with two streams, are left with the last", async () => {
    const [first, second] = await lib.two_streamers("both");
    const again = await w.py.eval`${lib}.kept[0]`;
    w.py.release(first);
    w.py.release(second);
    await expectNotTold("both");
    w.py.release(again);
    await expectTold("both");
  });
}
