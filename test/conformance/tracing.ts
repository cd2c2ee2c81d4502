import { AsyncLocalStorage } from "node:async_hooks";
import { tracingChannel } from "node:diagnostics_channel";
import { expect, onTestFinished, test } from "vitest";
import { expectRejection } from "../bridge/support.js";
import type { Subject } from "./kind.js";

const calls = tracingChannel<any, any>("tensorspan:call");

export function tracing(w: Subject) {
  test("a call has the events of tracePromise, once each", async () => {
    const events: string[] = [];
    const traces = new Set<any>();
    for (const name of ["start", "end", "asyncStart", "asyncEnd", "error"]) {
      const listener = (call) => call.target.startsWith("builtins:") && traces.add(call) && events.push(name);
      calls[name].subscribe(listener);
      onTestFinished(() => calls[name].unsubscribe(listener));
    }
    await w.py.call("builtins:abs", [-2]);
    const error = await expectRejection(w.py.call("builtins:int", ["x"]), "ERR_PYTHON");
    expect(events.join(" ")).toBe("start end asyncStart asyncEnd start end error asyncStart asyncEnd");
    expect([...traces]).toMatchObject([
      { target: "builtins:abs", result: 2, attempts: 1 },
      { target: "builtins:int", error },
    ]);
    expect(error.stack).toContain("conformance/tracing.ts");
  });

  test("a bound store is current in the call's callbacks, and not after the call", async () => {
    const storage = new AsyncLocalStorage();
    calls.start.bindStore(storage, ({ target }) => target);
    onTestFinished(() => {
      calls.start.unbindStore(storage);
      storage.disable();
    });
    expect(await w.lib.apply(() => storage.getStore())).toBe("subjects.apply");
    expect(storage.getStore()).toBeUndefined();
  });
}
