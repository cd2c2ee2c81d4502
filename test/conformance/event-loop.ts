import { AsyncLocalStorage } from "node:async_hooks";
import { expect, test } from "vitest";
import type { Subject } from "./kind.js";

/** Counts the most work that is done in one turn of the event loop. Each piece is a fifth of a time slice. */
function countTurns() {
  let [count, most] = [0, 0];
  const turn = () => {
    count = 0;
    immediate = setImmediate(turn);
  };
  let immediate = setImmediate(turn);
  return {
    work: () => {
      most = Math.max(most, ++count);
      for (const end = performance.now() + 0.1; performance.now() < end;);
    },
    finish: () => {
      clearImmediate(immediate);
      return most;
    },
  };
}

export function eventLoop(w: Subject) {
  test("the event loop turns among replies that arrive together, and among callbacks", async () => {
    const { work, finish } = countTurns();
    const calls = Array.from({ length: 500 }, (_, i) => w.lib.echo(i).then(work));
    // The replies pile up while this thread is blocked.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    await Promise.all(calls);
    const repeat = await w.lib.evaluate("lambda callback: [callback() for _ in range(300)]");
    await repeat(work);
    expect(finish()).toBeLessThan(200);
  });

  test("a callback's promise jobs run before the next callback", async () => {
    const log: string[] = [];
    const repeat = await w.lib.evaluate("lambda callback: [callback(i) for i in range(100)]");
    const later = async (i) => {
      for (let hop = 0; hop < 20; hop++) await Promise.resolve();
      log.push(`job ${i}`);
    };
    await repeat((i) => void (log.push(`callback ${i}`), later(i)));
    expect(log).toEqual(Array.from({ length: 100 }, (_, i) => [`callback ${i}`, `job ${i}`]).flat());
  });

  test("each callback runs in the async context in which it was passed", async () => {
    const storage = new AsyncLocalStorage();
    const now = () => storage.getStore();
    const later = () => w.lib.echo(0).then(now);
    const calls = [now, later, now, later].map((callback, i) => storage.run(i, () => w.lib.apply(callback)));
    expect(await Promise.all(calls)).toEqual([0, 1, 2, 3]);
    storage.disable();
  });
}
