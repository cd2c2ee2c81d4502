import { fileURLToPath } from "node:url";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { kwargs, spawn } from "../../src/index.js";
import { Capture, eventually, failureOf, python } from "../process/support.js";

const MODES = [
  "no_grad",
  "inference_mode",
  "autocast",
  "autocast to float16",
  "autocast with no cache",
  "the default device",
  "the default dtype",
  "a function mode",
  "a dispatch mode",
  "saved tensors hooks",
  "errstate",
  "JAX's x64",
  "JAX's rank promotion",
];

const stderr = new Capture();
let py, lib, plain;
beforeAll(async () => {
  py = await spawn({ python, stderr, env: { JAX_PLATFORMS: "cpu" } });
  lib = await py.import(fileURLToPath(new URL("modes.py", import.meta.url)));
  plain = await lib.probe();
}, 120_000);
afterAll(() => py.close());
afterEach(() => expectNothingLeft());

async function expectNothingLeft() {
  await lib.take_log();
  expect([await lib.probe(), stderr.text]).toEqual([plain, ""]);
}

describe.each(MODES)("%s", (mode) => {
  // The second is in effect beside the first, with the same weight in autocast's cache.
  const modes = [mode, "autocast"];
  let expected;
  beforeAll(async () => {
    expected = await Promise.all(modes.map((each) => lib.probe_in(each)));
  });

  test("shows in the probe", () => expect(expected[0]).not.toBe(plain));

  test.each(["stream", "stream_async"])("stays within a %s that is paused, closed or released", async (name) => {
    const handles = await Promise.all(modes.map((each) => lib[name](each)));
    const [first, second] = handles.map((handle) => handle[Symbol.asyncIterator]());
    for (let round = 0; round < 2; round++) {
      const seen = [(await first.next()).value, (await second.next()).value, await lib.probe()];
      expect(seen).toEqual([...expected, plain]);
    }
    await first.return();
    py.release(handles[1]);
    await eventually(async () => expect(await lib.log).toEqual(expected));
  });

  test.each(["wait_in", "wait_in_subtask"])("stays within the coroutine %s", async (name) => {
    using event = await py.call("asyncio:Event");
    const waiting = modes.map((each) => lib[name](each, event));
    await eventually(async () => expect(await lib.log).toHaveLength(2));
    expect(await lib.probe()).toBe(plain);
    await lib.open_gate(event);
    expect(await Promise.all(waiting)).toEqual(expected);
  });

  test.each(["spin_after_entering", "spin_over_a_stream"])("is put back when %s is cancelled", async (name) => {
    const stop = new AbortController();
    const call = lib[name](mode, () => stop.abort("enough"), kwargs({}, { signal: stop.signal }));
    expect(await failureOf(call)).toBe("enough");
    expect(await lib.probe()).toBe(plain);
  });
});

describe("a mode that is set on purpose", () => {
  afterEach(() => lib.set_grad(true));
  const isGradEnabled = () => py.call("torch:is_grad_enabled");

  test.each(["set_grad", "set_grad_async"])("stays after %s, also with a timeout", async (name) => {
    await lib[name](false, kwargs({}, { timeout: 60_000 }));
    expect(await isGradEnabled()).toBe(false);
  });

  test("stays after a generator has run to its end, but not before", async () => {
    for await (const _ of await lib.set_grad_in_steps(false)) expect(await isGradEnabled()).toBe(true);
    expect(await isGradEnabled()).toBe(false);
  });

  test("stays when Python drops a paused generator after Node has", async () => {
    const steps = await lib.kept_stream("no_grad");
    await steps.send(null);
    py.release(steps);
    await lib.set_grad(false);
    await lib.kept.clear();
    await py.call("gc:collect");
    expect([await lib.log, await isGradEnabled()]).toEqual([[await lib.probe_in("no_grad")], false]);
  });

  test("stays when the collector frees a paused generator from a cycle", async () => {
    const steps = await lib.stream_in_a_cycle("no_grad");
    await steps.send(null);
    py.release(steps);
    await lib.set_grad(false);
    await eventually(async () => expect(await lib.is_cycle_collected()).toBe(true));
    expect(await isGradEnabled()).toBe(false);
  });
});

test("a generator keeps each device's autocast to itself", async () => {
  const before = await lib.autocast_of_devices();
  for (const device of Object.keys(before)) {
    const seen: string[] = [];
    for await (const inside of await lib.set_autocast_in_steps(device)) {
      seen.push(inside[device]);
      expect(await lib.autocast_of_devices()).toEqual(before);
    }
    expect(seen).toEqual(["False", "True", "False"].map((isOn) => `(${isOn}, torch.float64)`));
  }
});

test("a cancel puts back the mode that the call just before it set", async () => {
  const stop = new AbortController();
  const limited = () => kwargs({}, { signal: stop.signal });
  await lib.keep(() => stop.abort("enough"));
  const calls = [lib.set_grad(true, limited()), lib.set_grad(false), lib.enable_grad_and_wait(limited())];
  expect(await failureOf(calls[2])).toBe("enough");
  await Promise.allSettled(calls);
  expect(await py.call("torch:is_grad_enabled")).toBe(false);
  await lib.set_grad(true);
});
