import { setTimeout } from "node:timers/promises";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { dispose, kwargs, scope } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { signalled } from "../connect/support.js";
import { failureOf } from "../process/support.js";
import { collect, expectError } from "../support.js";
import type { Subject } from "./kind.js";

function reporter() {
  let report;
  const reported = new Promise((resolve) => (report = resolve));
  return [report, reported];
}

export function blocks(w: Subject) {
  let lib;
  beforeAll(async () => void (lib = await w.py.import("./managers.py")));
  beforeEach(() => lib.take_log());

  describe.each(["plain", "awaiting"])("with a manager that is %s", (kind) => {
    test("the block gets the value, its calls see the state, and its result stays in JavaScript", async () => {
      const result = Symbol("cannot cross");
      const outcome = await w.py.with(lib[kind]("a"), async (value) => {
        expect([value, await lib.state(), await lib.state_async(), await lib.read_variable()]).toEqual([
          "a",
          ["a"],
          ["a"],
          "a",
        ]);
        return result;
      });
      expect([outcome, await lib.state(), await lib.take_log()]).toEqual([result, [], ["a ended"]]);
    });

    test("other calls, blocks and running coroutines see nothing of it", async () => {
      using stop = await w.py.call("asyncio:Event");
      const watched = lib.watch(stop);
      const [started, hasStarted] = signalled();
      const look = async () => {
        started();
        return [await lib.state_async(0.02), await lib.state()].flat();
      };
      const both = ["a", "b"].map((name) => w.py.with(lib[kind](name), look));
      await hasStarted;
      expect(await Promise.all([lib.state(), ...both])).toEqual([[], ["a", "a"], ["b", "b"]]);
      await stop.set();
      expect(await watched).toEqual([]);
    });

    test("blocks nest, also side by side", async () => {
      const inner = (name) => w.py.with(lib[kind](name), () => lib.state_async());
      const states = await w.py.with(lib[kind]("a"), () => Promise.all([inner("b"), inner("c"), lib.state()]));
      expect(states).toEqual([["a", "b"], ["a", "c"], ["a"]]);
    });

    test("the manager waits for calls that the block has not awaited", async () => {
      const calls = await w.py.with(lib[kind]("a"), () => [lib.state_async(0.02), lib.state()]);
      expect(await Promise.all(calls)).toEqual([["a"], ["a"]]);
    });

    test("what the block throws reaches the manager, and is thrown again", async () => {
      const thrown = new RangeError("no");
      expect(await failureOf(w.py.with(lib[kind]("a"), () => Promise.reject(thrown)))).toBe(thrown);
      let caught;
      const rethrow = async () => Promise.reject((caught = await failureOf(lib.raise_marked())));
      expect(await failureOf(w.py.with(lib[kind]("a"), () => w.py.with(lib[kind]("b"), rethrow)))).toBe(caught);
      expect(await lib.take_log()).toEqual(["a saw JavaScriptError", "b saw KeyError", "a saw KeyError"]);
    });

    test("a cancel stops the block's calls, leaves the manager, and refuses the block's later calls", async () => {
      const stop = new AbortController();
      const [report, reported] = reporter();
      const block = async () => {
        const calls = [lib.state_async(600), lib.spin(() => stop.abort("enough")), lib.log.append("queued")];
        const failures = await Promise.all(calls.map(failureOf));
        await setTimeout(20);
        report([...failures, await failureOf(lib.log.append("later"))]);
      };
      expect(await failureOf(w.py.with(lib[kind]("a"), block, { signal: stop.signal }))).toBe("enough");
      expect(await reported).toEqual(Array(4).fill("enough"));
      expect([await lib.state(), await lib.take_log()]).toEqual([[], ["a saw Cancelled"]]);
    });

    test("a timeout ends a block that awaits a call from outside", async () => {
      const [started, hasStarted] = signalled();
      const outside = hasStarted.then(() => lib.state());
      const block = () => (started(), outside);
      await expectRejection(w.py.with(lib[kind]("a"), block, { timeout: 200 }), "ERR_TIMEOUT", "py.with");
      started();
      expect(await outside).toEqual([]);
    });

    test.each(["call", "call_async", ...(w.hasThreads ? ["call_in_thread"] : [])])(
      "it works in a callback of %s",
      async (name) => {
        const look = () => Promise.all([lib.state(), lib.state_async()]);
        expect(await lib[name](() => w.py.with(lib[kind]("a"), look))).toEqual([["a"], ["a"]]);
      },
    );

    test("a generator that the block starts has the state only until the block ends", async () => {
      using early = await lib.observe();
      await early.__next__();
      using late = await w.py.with(lib[kind]("a"), async () => {
        const steps = await lib.observe();
        expect([await early.__next__(), await steps.__next__()]).toEqual([null, "a"]);
        return steps;
      });
      expect(await late.__next__()).toBeNull();
    });
  });

  test("a block's async calls overlap", async () => {
    using queue = await w.py.call("asyncio:Queue");
    expect(await w.py.with(lib.plain("a"), () => Promise.all([queue.get(), queue.put(7)]))).toEqual([7, null]);
  });

  test("a callback whose call was cancelled still makes its calls inside the block", async () => {
    const stop = new AbortController();
    const [report, reported] = reporter();
    const state = await w.py.with(lib.plain("a"), async () => {
      const callback = async () => {
        stop.abort();
        await setTimeout(100);
        report(await lib.state());
      };
      await failureOf(lib.call(callback, kwargs({}, { signal: stop.signal })));
      return await reported;
    });
    expect(state).toEqual(["a"]);
  });

  test("the manager sees the very exception, and may suppress it", async () => {
    await failureOf(w.py.with(lib.shared, () => lib.raise_marked()));
    expect(await w.py.call("operator:is_", [lib.shared.seen, lib.marked])).toBe(true);
    const [contextlib, builtins] = await Promise.all([w.py.import("contextlib"), w.py.import("builtins")]);
    expect(await w.py.with(contextlib.suppress(builtins.KeyError), () => lib.raise_marked())).toBeUndefined();
    await expectRejection(
      w.py.with(contextlib.suppress(builtins.OSError), () => lib.raise_marked()),
      "ERR_PYTHON",
      "marked",
    );
  });

  test("a manager that leaves by itself ends the block", async () => {
    await expectRejection(
      w.py.with(lib.expiring(), () => lib.state_async(600)),
      "ERR_PYTHON",
      "TimeoutError",
    );
  });

  test("errors of the manager's own, and wrong arguments, are rejections", async () => {
    await expectRejection(w.py.with(lib.failing("enter"), expect.unreachable), "ERR_PYTHON", "in enter");
    const thrown = new Error("first");
    const error = await expectRejection(
      w.py.with(lib.failing("exit"), () => Promise.reject(thrown)),
      "ERR_PYTHON",
      "in exit",
    );
    expect(error.cause).toBe(thrown);
    await expectRejection(
      w.py.with(lib.Local(), () => {}),
      "ERR_PYTHON",
      "context manager",
    );
    await expectRejection(
      w.py.with(lib.state(), () => {}),
      "ERR_INVALID_ARGUMENT",
      "the manager",
    );
    await expectRejection(w.py.with(lib.shared), "ERR_INVALID_ARGUMENT", "the block");
  });

  test("a block leaves no handles, frames or functions behind", async () => {
    const { handles } = await w.py.stats();
    const weak = await (async () => {
      const block = async () => {
        await failureOf(lib.raise_marked());
        expect(await lib.count_alive()).toBe(0);
        await lib.raise_marked();
      };
      await failureOf(w.py.with(lib.Itself(), block));
      return new WeakRef(block);
    })();
    expect((await w.py.stats()).handles).toBeLessThanOrEqual(handles);
    await expect.poll(() => collect().then(() => weak.deref() === undefined), { timeout: 10_000 }).toBe(true);
  });

  test("a handle that the program had before outlives a block that got a promise of it", async () => {
    using manager = await lib.Itself();
    await w.py.with(Promise.resolve(manager), () => {});
    expect(await manager.seen).toBeNull();
  });

  test.each(["plain", "awaiting"])("`using` on a manager that is %s and never entered throws", async (kind) => {
    const manager = await lib[kind]("a");
    const misuse = () => {
      using _ = manager;
    };
    expectError(misuse, "ERR_UNSUPPORTED", "py.with");
    await expectRejection(manager.gen, "ERR_DISPOSED");
  });

  test("every other way to let go of a manager is quiet", async () => {
    using used = await lib.Itself();
    await w.py.setattr(used, "seen", 1);
    using entered = await lib.Itself();
    using _value = await w.py.with(entered, (value) => value);
    using _closable = await w.py.call("io:StringIO");
    using released = await lib.Itself();
    w.py.release(released);
    dispose([await lib.Itself()]);
    expect(await scope(async () => [await lib.Itself()].length)).toBe(1);
  });
}
