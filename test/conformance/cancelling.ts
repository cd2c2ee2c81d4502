import { beforeAll, beforeEach, expect, test } from "vitest";
import { kwargs } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { eventually, failureOf } from "../process/support.js";
import type { Subject } from "./kind.js";

export function cancelling(w: Subject) {
  let isolation;
  beforeAll(async () => void (isolation = await w.py.import("./isolation.py")));
  beforeEach(() => Promise.all([w.lib.take_log(), isolation.take_log()]));

  /** Aborts a call a little after it has said that it runs, so that the cancel finds it past that callback. */
  async function abortRunning(member, ...args) {
    const stop = new AbortController();
    const started = () => void setTimeout(() => stop.abort("enough"), 50);
    expect(await failureOf(member(started, ...args, kwargs({}, { signal: stop.signal })))).toBe("enough");
  }

  test("an abort rejects with its reason, runs finally, and keeps the worker's state", async () => {
    using counter = await w.lib.Counter(5);
    await abortRunning(w.lib.spin);
    expect([await w.lib.take_log(), await counter.add()]).toEqual([["Cancelled", "finally"], 6]);
  });

  test("a timeout names the call, and keeps the worker's state", async () => {
    using counter = await w.lib.Counter(5);
    await expectRejection(w.lib.spin(null, kwargs({}, { timeout: 50 })), "ERR_TIMEOUT", "spin");
    expect(await counter.add()).toBe(6);
  });

  test(`a cancel ${w.interruptsSleep ? "ends" : "waits for"} a sleep`, async () => {
    // The long one would outlast the grace period, and with it the worker.
    const seconds = w.interruptsSleep ? 600 : 0.5;
    await abortRunning(w.lib.sleep, seconds);
    const [slept] = await w.lib.take_log();
    expect(slept < seconds).toBe(w.interruptsSleep);
  });

  test("a call that is cancelled before it starts never does", async () => {
    const stop = new AbortController();
    const first = failureOf(w.lib.spin(null, kwargs({}, { signal: stop.signal })));
    await expectRejection(w.lib.record("queued", kwargs({}, { timeout: 50 })), "ERR_TIMEOUT");
    expect(await failureOf(w.lib.record("aborted", kwargs({}, { signal: AbortSignal.abort("no") })))).toBe("no");
    stop.abort("enough");
    expect(await first).toBe("enough");
    expect((await w.lib.take_log()).filter((event) => !["Cancelled", "finally"].includes(event))).toEqual([]);
  });

  test("a call that waits for a callback is cancelled", async () => {
    const stop = new AbortController();
    const never = () => new Promise(() => stop.abort("enough"));
    expect(await failureOf(w.lib.spin(never, kwargs({}, { signal: stop.signal })))).toBe("enough");
    expect(await w.lib.take_log()).toEqual(["Cancelled", "finally"]);
  });

  test("a cancelled async def lets go of what it held", async () => {
    const stop = new AbortController();
    const held = failureOf(w.lib.hold_async(kwargs({}, { signal: stop.signal })));
    await eventually(async () => expect(await w.lib.count_alive()).toBe(1));
    stop.abort("enough");
    expect(await held).toBe("enough");
    await eventually(async () => expect(await w.lib.count_alive()).toBe(0));
  });

  test.each(["numbers", "numbers_async"])("the signal of %s covers its steps, and closes it", async (name) => {
    const stop = new AbortController();
    const steps = await w.lib[name](100, kwargs({}, { signal: stop.signal }));
    const consume = async () => {
      for await (const item of steps) if (item === 1) stop.abort("enough");
    };
    expect(await failureOf(consume())).toBe("enough");
    await eventually(async () => expect(await w.lib.log).toEqual([0, 1, "finally"]));
  });

  /** Cancels the call `delay` ms after its first callback, which `call` is given. */
  async function abortAfter(delay, call) {
    const stop = new AbortController();
    const started = () => void setTimeout(() => stop.abort("enough"), delay);
    expect(await failureOf(call(started, kwargs({}, { signal: stop.signal })))).toBe("enough");
  }

  test.each(["manager", "generator_manager", "exit_stack", "lock", "queue", "logging"])(
    "a cancel ends a loop that is nearly always in a %s, and leaves nothing entered",
    async (name) => {
      for (let round = 0; round < 8; round++) {
        await abortAfter(2, (started, limit) => isolation.repeat(`in_${name}`, started, limit));
        expect(await isolation.left_behind()).toEqual([]);
      }
    },
  );

  test.each(["enter", "exit"])("a cancel waits for a manager that sleeps in its %s", async (part) => {
    await abortAfter(0, (started, limit) => isolation.pass_through_slowly(started, part, limit));
    expect(await isolation.take_log()).toEqual(["entered", "left"]);
  });

  test.runIf(w.interruptsSleep && w.hasThreads).each(["queue", "event", "lock", "with"])(
    "a cancel ends a wait for a %s",
    async (what) => {
      await abortAfter(20, (started, limit) => isolation.wait_for(started, what, limit));
      expect(await isolation.take_log()).toEqual(["finally"]);
    },
  );

  test("a mode that a cancelled call set is put back, and one that a finished call set stays", async () => {
    await isolation.set_precision(9, kwargs({}, { timeout: 60_000 }));
    await abortAfter(0, (started, limit) => isolation.set_precision(3, started, limit));
    expect(await isolation.precision()).toBe(9);
  });

  test("a cancel never reaches the next call, wherever it lands", async () => {
    for (let round = 0; round < 100; round++) {
      await failureOf(w.py.call("time:sleep", [0.0002 * (round % 10)], { timeout: 1 }));
      expect(await w.lib.echo(round)).toBe(round);
    }
  });
}
