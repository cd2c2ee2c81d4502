// A worker on the ring has the fast path and one on ZeroMQ does not, so the second is the reference for the first.

import { deepStrictEqual } from "node:assert";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { kwargs, spawn } from "../../src/index.js";
import { eventually, python } from "./support.js";

const FILE = fileURLToPath(new URL("fast_path.py", import.meta.url));
const SCALARS = [null, true, 1, -3, 0.5, -0, NaN, 2 ** 40, 2n ** 53n, 2n ** 53n + 1n, -(2n ** 63n), "", "é", "\ud800"];

let workers;
beforeAll(async () => {
  workers = await Promise.all(
    (["ring", "zeromq"] as const).map(async (transport) => {
      const py = await spawn({ python, transport });
      const lib = await py.import(FILE);
      return { py, lib, subject: await lib.Subject() };
    }),
  );
});
afterAll(() => Promise.all(workers.map(({ py }) => py.close())));

/** The first call of a target, or one that imports, is not made by the fast path alone. So the second is compared. */
async function expectSame(run) {
  const outcomes: unknown[] = [];
  for (const worker of workers) {
    const attempt = () => run(worker).catch((error) => error.message);
    await attempt();
    outcomes.push(await attempt());
  }
  // Node compares long buffers many times faster than `expect` does.
  deepStrictEqual(outcomes[0], outcomes[1]);
  return outcomes[0];
}

describe("gives what the ordinary path gives", () => {
  test.each(["plain", "floats", "mixed", "converted"])("for the arguments of %s", async (name) => {
    for (const x of SCALARS) {
      await expectSame(({ py }) => py.call(`${FILE}:${name}`, [x, x]));
      await expectSame(({ lib }) => lib[name](1, kwargs({ scale: x }, { timeout: 60_000 })));
      await expectSame(({ lib }) => lib[name](1, kwargs({ x })));
    }
  });

  test("for the arguments of a method and of a callable object", async () => {
    expect(await expectSame(({ subject }) => subject.method(1, 2, kwargs({ scale: 3 })))).toBe("(1.0, 2, 3)");
    expect(await expectSame(({ subject }) => subject(1, kwargs({ scale: 3 })))).toBe("(1.0, 3.0)");
  });

  test("for eval, which gets the worker's globals", async () => {
    expect(await expectSame(({ py }) => py.call("builtins:eval", ["__name__"]))).toBe("__main__");
  });

  test("for results, a generator's items and a callback's arguments", async () => {
    const items = await expectSame(async ({ lib }) => {
      const seen: unknown[] = [];
      for await (const item of await lib.each_value()) seen.push(item);
      return seen;
    });
    const indices = [...(items as unknown[]).keys()];
    deepStrictEqual(await expectSame(({ lib }) => Promise.all(indices.map((index) => lib.value(index)))), items);
    const seen: unknown[] = [];
    await workers[0].lib.through((item) => void seen.push(item));
    deepStrictEqual(seen, items);
  });

  test("for a callback's answers and an iterable's items", async () => {
    expect(await expectSame(({ lib }) => lib.through((item) => item))).toContain("0.1");
    expect(await expectSame(({ lib }) => lib.float_items([1, 0.5].values()))).toBe("[1.0, 0.5]");
  });
});

test("reads a call's attribute once, though the arguments need converting", async () => {
  const { subject } = workers[0];
  expect(await subject.counted(1)).toBe("(<Color.RED: 1>, 0)");
  expect(await subject.reads).toBe(1);
});

test("starts calls in order while another thread reads the ring for its callbacks", async () => {
  const { lib } = workers[0];
  const numbers = Array.from({ length: 300 }, (_, index) => index);
  let callbacks = 0;
  await lib.start_calling((count) => -(callbacks = count));
  await eventually(() => expect(callbacks).toBeGreaterThan(0));
  await Promise.all(numbers.map((number) => lib.note(number)));
  for (const number of numbers) await lib.note(number);
  await lib.stop_calling();
  expect(await lib.take_log()).toEqual([...numbers, ...numbers]);
});

describe("an event loop", () => {
  let lib, loop;
  beforeAll(async () => {
    ({ lib } = workers[0]);
    loop = await lib.the_loop();
  });

  test("runs what a call has made ready before the next call", async () => {
    for (let round = 0; round < 20; round++) {
      expect((await Promise.all([lib.count(), lib.soon(loop), lib.take_log()]))[2]).toEqual(["soon"]);
    }
  });

  test.each(["later", "from_thread", "on_input"])("runs the callback of %s while calls keep coming", async (name) => {
    await lib[name](loop);
    const keepBusy = async () => {
      while ((await lib.count()) === 0);
    };
    await Promise.all(Array.from({ length: 100 }, keepBusy));
    expect(await lib.take_log()).toEqual([name]);
  });
});

test("runs an event loop that a callback's call has started", async () => {
  await using py = await spawn({ python });
  const lib = await py.import(FILE);
  await lib.keep(() => lib.start_timer());
  await lib.count();
  await lib.call_kept();
  await eventually(async () => expect(await lib.count()).toBe(1), 5000);
});
