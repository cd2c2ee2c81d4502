// @module-tag slow
// A warning takes 5 s, so the tests run at once, each with workers of its own.
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { afterAll, describe, expect, test } from "vitest";
import { kwargs, pool, spawn } from "../../src/index.js";
import { signalled } from "../connect/support.js";
import { failureOf } from "../process/support.js";
import { python } from "../support.js";

const STALLS = fileURLToPath(new URL("stalls.py", import.meta.url));
const SLOW_MS = 7500;
const warnings: string[] = [];
process.on("warning", ({ message }) => warnings.push(message));

const opened: any[] = [];
afterAll(() => Promise.all(opened.map((py) => py.close({ timeout: 0 }))));

async function open(start: any = spawn, options = {}) {
  const py = await start({ python, ...options });
  opened.push(py);
  return { py, lib: await py.import(STALLS) };
}

function naming(name: string) {
  return warnings.filter((message) => new RegExp(`\\b${name}\\b`).test(message));
}

async function warningOf(name: string) {
  while (naming(name).length === 0) await setTimeout(50);
  return naming(name)[0];
}

/** Has the callback of `outer` await `inner`, which is made outside it, until a warning names `name`. */
async function deadlock(name: string, outer, inner) {
  const [start, started] = signalled();
  const cached = started.then(inner);
  const called = outer(async function onStep() {
    start();
    await Promise.race([cached, warningOf(name)]);
  });
  await Promise.all([called, cached]);
  expect(naming(name)).toHaveLength(1);
  return naming(name)[0];
}

describe.each([
  ["worker", spawn, {}],
  ["pool", pool, { size: 1 }],
  ["overlapping", pool, { size: 1, concurrency: 4 }],
])("%s", (kind, start, options) => {
  test.concurrent("names a callback, its caller and the call behind that", async () => {
    const { lib } = await open(start, options);
    const name = `sleep_behind_${kind}`;
    expect(await deadlock(name, lib.call_train, () => lib[name]())).toMatch(
      `The callback onStep has held up stalls.call_train for 5 s, and these calls are queued behind it: stalls.${name}. `,
    );
  });

  test.concurrent("warns of a block in the same way", async () => {
    const { py, lib } = await open(start, options);
    const name = `sleep_block_${kind}`;
    const block = (body) => py.with(py.call("contextlib:nullcontext"), body);
    expect(await deadlock(name, block, () => lib[name]())).toMatch(/^A py.with block/);
  });

  test.concurrent("says nothing of a slow callback that holds up no call", async () => {
    const { lib } = await open(start, options);
    const slow = lib[`call_alone_${kind}`](() => setTimeout(SLOW_MS, "done"));
    await failureOf(lib.sleep_cancelled(kwargs({}, { timeout: 50 })));
    expect([await slow, naming(`call_alone_${kind}`)]).toEqual(["done", []]);
  });

  test.concurrent("says nothing of a callback that waits for a slow call of its own", async () => {
    const { lib } = await open(start, options);
    await Promise.all([lib[`call_own_${kind}`](() => lib.sleep_own(SLOW_MS / 1000)), lib.sleep_queued()]);
    expect(naming(`call_own_${kind}`)).toEqual([]);
  });
});

describe("a worker", () => {
  test.concurrent("warns of an iterable's step", async () => {
    const { lib } = await open();
    async function* items(step) {
      yield await step();
    }
    const iterate = (step) => lib.iterate_items(items(step));
    expect(await deadlock("sleep_items", iterate, () => lib.sleep_items())).toMatch(
      "A step of the AsyncGenerator has held up stalls.iterate_items",
    );
  });

  test.concurrent("names the caller of the innermost callback", async () => {
    const { lib } = await open();
    const nested = (callback) => lib.call_outer(() => lib.call_inner(callback));
    expect(await deadlock("sleep_nested", nested, () => lib.sleep_nested())).toMatch(
      "stalls.call_inner for 5 s, and these calls are queued behind it: stalls.sleep_nested. ",
    );
  });

  test.concurrent("warns when two workers' callbacks call each other's worker", async () => {
    const [a, b] = await Promise.all([open(), open()]);
    const [[startA, startedA], [startB, startedB]] = [signalled(), signalled()];
    const cross = (start, started, call) => async () => {
      start();
      await started;
      await Promise.race([call(), warningOf("sleep_crossed")]);
    };
    await Promise.all([
      a.lib.call_crossed(cross(startA, startedB, () => b.lib.sleep_crossed())),
      b.lib.call_crossed(cross(startB, startedA, () => a.lib.sleep_crossed())),
    ]);
    expect(naming("sleep_crossed")[0]).toContain("call_crossed");
  });

  test.concurrent("says nothing of a callback on a thread, which leaves the worker free", async () => {
    const { lib } = await open();
    const seconds = SLOW_MS / 1000;
    await Promise.all([lib.thread_free(() => setTimeout(SLOW_MS)), lib.pause_beside(seconds)]);
    expect(naming("pause_beside")).toEqual([]);
  });

  test.concurrent("says nothing of a callback whose caller has been cancelled", async () => {
    const { lib } = await open();
    const stop = new AbortController();
    await failureOf(lib.call_cancelled(() => new Promise(() => stop.abort()), kwargs({}, { signal: stop.signal })));
    await Promise.all([lib.sleep_long(SLOW_MS / 1000), lib.sleep_later()]);
    expect(naming("sleep_later")).toEqual([]);
  });
});

describe("a pool", () => {
  test.concurrent("warns of a callback on a thread, whose caller has the worker's only place", async () => {
    const { lib } = await open(pool, { size: 1 });
    expect(await deadlock("sleep_place", lib.thread_place, () => lib.sleep_place())).toContain("thread_place");
  });

  test.concurrent("warns of a batched item", async () => {
    const { py, lib } = await open(pool, { size: 1 });
    const embed = py.batched(lib.iterate_batch);
    expect(await deadlock("iterate_batch", lib.call_batch, () => embed(1))).toContain("call_batch");
  });

  test.concurrent("warns of a call on a handle, though another worker is free", async () => {
    const { py, lib } = await open(pool, { size: 2 });
    const here = await py.eval`${lib}`;
    expect(await deadlock("sleep_handle", here.call_handle, () => here.sleep_handle())).toContain("call_handle");
  });

  test.concurrent("warns when every worker's callback waits for one call", async () => {
    const { lib } = await open(pool, { size: 2 });
    const [[startA, startedA], [startB, startedB]] = [signalled(), signalled()];
    const cached = Promise.all([startedA, startedB]).then(() => lib.sleep_every());
    const waiting = (start) => () => Promise.race([start() ?? cached, warningOf("sleep_every")]);
    await Promise.all([lib.call_every(waiting(startA)), lib.call_every(waiting(startB))]);
    await cached;
    expect(naming("sleep_every")[0]).toContain("call_every");
  });

  test.concurrent("says nothing while another worker will take what is queued", async () => {
    const { lib } = await open(pool, { size: 2 });
    const [start, started] = signalled();
    const cached = started.then(() => Promise.all([lib.sleep_first(SLOW_MS / 1000), lib.sleep_elsewhere()]));
    await lib.call_patient(() => start() ?? cached);
    expect(naming("call_patient")).toEqual([]);
  });
});

// It runs alone, since another worker that waits for a callback might be the one that this callback waits for.
test("says nothing of a callback that waits for its slow call to another worker", async () => {
  const [{ lib }, other] = await Promise.all([open(), open(pool, { size: 1 })]);
  await Promise.all([lib.call_other(() => other.lib.sleep_other(SLOW_MS / 1000)), lib.sleep_queued()]);
  expect(naming("call_other")).toEqual([]);
});
