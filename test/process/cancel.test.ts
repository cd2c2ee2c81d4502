import { getEventListeners } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { kwargs, stats, WorkerExitedError, zeros } from "../../src/index.js";
import { eventually, failureOf, gate, host, isRunning, JOBS, start, temporaryFolder } from "./support.js";

const reason = new Error("no longer wanted");

function abortable() {
  const controller = new AbortController();
  return { limit: kwargs({}, { signal: controller.signal }), abort: () => controller.abort(reason) };
}

describe("a running call", () => {
  it("stops a sleep and a loop, runs their finally and keeps the model", async () => {
    const { jobs, stdout } = await start();
    const model = await jobs.Model();
    for (const name of ["sleep", "spin"]) {
      const { limit, abort } = abortable();
      const failure = failureOf(jobs[name](limit));
      await stdout.shows(`${name} started`);
      abort();
      expect(await failure).toBe(reason);
    }
    expect(await jobs.log).toEqual(["sleep finally", "spin finally"]);
    expect(await model.weight).toBe(7);
  });

  it("has no deadline of its own, and is not taken for dead after a day of holding the GIL", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const { jobs, stdout } = await start();
    const { path, open } = gate();
    const long = jobs.hold_gil(path);
    await stdout.shows("holding");
    vi.advanceTimersByTime(24 * 3600 * 1000);
    open();
    await long;
    expect(await jobs.echo(1)).toBe(1);
  });

  it("times out with the call's name, whenever the timer fires", async () => {
    const { py, jobs } = await start({ stdout: "ignore" });
    for (let round = 0; round < 60; round++) {
      const timeout = round % 4;
      const name = ["sleep", "spin", "async_sleep"][round % 3];
      const failure = await failureOf(py.call(`${JOBS}:${name}`, [], { timeout }));
      expect(failure).toMatchObject({ name: "TimeoutError", code: "ERR_TIMEOUT" });
      expect(failure.message).toContain(`${name} did not finish within ${timeout} ms`);
      expect(await jobs.echo(round)).toBe(round);
    }
  });

  it("is still stopped when the interruption lands in a finalizer", async () => {
    const { jobs, stdout, stderr } = await start();
    const { limit, abort } = abortable();
    const failure = failureOf(jobs.sleep_after_finalizer(limit));
    await stdout.shows("finalizing");
    abort();
    expect(await failure).toBe(reason);
    expect(await jobs.echo(1)).toBe(1);
    expect(stderr.text).toBe("");
  });

  it.each([
    ["is stuck in native code", "hold_gil", "holding"],
    ["swallows the interruption", "ignore_cancel", "ignoring"],
    ["is stuck after its forked child has returned", "fork_and_hold_gil", "holding"],
  ])("ends the worker after the grace period when it %s", async (_, name, sign) => {
    const { py, jobs, stdout } = await start({ gracePeriod: 100 });
    const { limit, abort } = abortable();
    const failure = failureOf(jobs[name](limit));
    const next = failureOf(jobs.echo(1));
    await stdout.shows(sign);
    abort();
    expect(await failure).toBe(reason);
    expect(await next).toBeInstanceOf(WorkerExitedError);
    expect((await next).message).toContain(`${name} was still running 100 ms after it was cancelled`);
    expect(isRunning(py.pid)).toBe(false);
  });

  it("lets an import finish, and does not go on to the function", async () => {
    const { py, stdout } = await start();
    const file = join(temporaryFolder(), "slow.py");
    writeFileSync(file, `import jobs\njobs.wait_for_interruptions(8)\njobs.note("imported")\nrun = jobs.note\n`);
    const controller = new AbortController();
    const failure = failureOf(py.call(`${file}:run`, ["ran"], { signal: controller.signal }));
    await stdout.shows("waiting");
    controller.abort(reason);
    expect(await failure).toBe(reason);
    expect(await py.call(`${file}:jobs.log.copy`)).toEqual(["imported"]);
  });
});

describe("a queued call", () => {
  it("is never sent when its signal has already aborted", async () => {
    const { jobs } = await start();
    await expect(jobs.note(1, kwargs({}, { signal: AbortSignal.abort(reason) }))).rejects.toBe(reason);
    expect(await jobs.log).toEqual([]);
  });

  it.each([
    ["a Python call", "wait_for", "waiting"],
    ["a long call that holds the GIL", "hold_gil", "holding"],
  ])("never runs, and harms nothing, when cancelled behind %s", async (_, name, sign) => {
    const { py, jobs, stdout } = await start({ gracePeriod: 50 });
    const { path, open } = gate();
    const long = jobs[name](path);
    await stdout.shows(sign);
    const { limit, abort } = abortable();
    const x = zeros([1024]);
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    // More cancels than their socket holds.
    const aborted = Array.from({ length: 2000 }, () => failureOf(jobs.note(x, limit)));
    const timedOut = failureOf(jobs.note("timed out", kwargs({}, { timeout: 1 })));
    const spared = jobs.note("spared");
    x.dispose();
    abort();
    expect(new Set(await Promise.all(aborted))).toEqual(new Set([reason]));
    expect(await timedOut).toMatchObject({ code: "ERR_TIMEOUT" });
    // The one timer is that of the grace period, which now passes eight times over.
    expect(vi.getTimerCount()).toBe(1);
    vi.advanceTimersByTime(400).useRealTimers();
    open();
    await Promise.all([long, spared]);
    expect(await jobs.log).toEqual(["spared"]);
    expect(await py.stats()).toMatchObject({ liveTensors: 0, liveBytes: 0 });
    await eventually(() => expect(stats().liveBytes).toBe(0));
  });

  it("leaves no listener on a signal that many calls shared", async () => {
    const { jobs } = await start();
    const { signal } = new AbortController();
    await Promise.all(Array.from({ length: 50 }, (_, i) => jobs.echo(i, kwargs({}, { signal }))));
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });
});

describe("a chain of calls", () => {
  it("keeps no listener on its signal past a turn of the event loop, and is cancelled by it all the same", async () => {
    const { jobs } = await start({ stdout: "ignore" });
    const controller = new AbortController();
    const limit = kwargs({}, { signal: controller.signal });
    for (let i = 0; i < 5; i++) await jobs.echo(i, limit);
    await new Promise(setImmediate);
    expect(getEventListeners(controller.signal, "abort")).toEqual([]);
    await jobs.echo(0, limit);
    const failure = failureOf(jobs.sleep(limit));
    await new Promise(setImmediate);
    controller.abort(reason);
    expect(await failure).toBe(reason);
    expect(getEventListeners(controller.signal, "abort")).toEqual([]);
  });

  it("gives each call its whole timeout, though one timer serves them", async () => {
    const { jobs } = await start({ stdout: "ignore" });
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
    onTestFinished(() => void vi.useRealTimers());
    const limit = kwargs({}, { timeout: 12_345 });
    const timedOut: string[] = [];
    const advance = async (milliseconds) => {
      vi.advanceTimersByTime(milliseconds);
      await new Promise(setImmediate);
      return timedOut;
    };
    await jobs.echo(0, limit);
    vi.advanceTimersByTime(1000);
    jobs.sleep(limit).catch(() => timedOut.push("first"));
    await advance(1000);
    jobs.sleep(limit).catch(() => timedOut.push("second"));
    expect(await advance(11_344)).toEqual([]);
    expect(await advance(1)).toEqual(["first"]);
    expect(await advance(999)).toEqual(["first"]);
    expect(await advance(1)).toEqual(["first", "second"]);
  });

  it("leaves neither a timer that keeps Node alive nor the async hooks of its callbacks", async () => {
    const { child } = host(`import { executionAsyncId } from "node:async_hooks";
      const py = await T.spawn();
      for (let i = 0; i < 5; i++) await py.call("operator:call", [() => i], { timeout: 3_600_000 });
      await new Promise(setImmediate);
      await new Promise(setImmediate);
      console.log(executionAsyncId());`);
    // A promise job has an async id only while hooks are enabled.
    expect(await child).toMatchObject({ stdout: "0", exitCode: 0 });
  });
});

describe("a nested call", () => {
  it("is cancelled without its caller", async () => {
    const { jobs, stdout } = await start();
    const { limit, abort } = abortable();
    const outer = jobs.call_and_clean_up(async () => (await failureOf(jobs.sleep(limit))).message);
    await stdout.shows("sleep started");
    abort();
    expect(await outer).toBe(reason.message);
    expect(await jobs.log).toEqual(["sleep finally", "outer finally"]);
  });

  it("is cancelled together with a caller that shares its signal", async () => {
    const { jobs, stdout } = await start();
    const { limit, abort } = abortable();
    const failure = failureOf(jobs.call_and_clean_up(() => jobs.sleep(limit), limit));
    await stdout.shows("sleep started");
    abort();
    expect(await failure).toBe(reason);
    expect(await jobs.log).toEqual(["sleep finally", "outer finally"]);
  });

  it("frees a caller that waits for a callback which never returns", async () => {
    const { jobs } = await start();
    const { limit, abort } = abortable();
    await expect(jobs.call_and_clean_up(() => new Promise(abort), limit)).rejects.toBe(reason);
    expect(await jobs.log).toEqual(["outer finally"]);
  });
});

describe("an async call", () => {
  it("may await in its clean-up, while other calls go on", async () => {
    const { jobs, stdout } = await start();
    const { limit, abort } = abortable();
    const failure = failureOf(jobs.async_sleep(limit));
    await stdout.shows("async started");
    expect(await jobs.echo(1)).toBe(1);
    abort();
    expect(await failure).toBe(reason);
    await eventually(async () => expect(await jobs.log).toEqual(["async finally"]));
  });

  it.each([0, 0.002, 600])("is cancelled once, so that its clean-up finishes, with steps of %d s", async (seconds) => {
    const { jobs, stdout, stderr } = await start();
    for (let round = 1; round <= 10; round++) {
      const { limit, abort } = abortable();
      const failure = failureOf(jobs.async_busy(seconds, limit));
      await stdout.shows("busy\n".repeat(round));
      abort();
      expect(await failure).toBe(reason);
      await eventually(async () => expect(await jobs.log).toHaveLength(round));
    }
    expect(stderr.text).toBe("");
  });

  it.each(["call", "async_call"])("is cancelled inside a callback of %s", async (caller) => {
    const { jobs, stdout } = await start();
    const { limit, abort } = abortable();
    const outer = jobs[caller](async () => (await failureOf(jobs.async_sleep(limit))).message);
    await stdout.shows("async started");
    abort();
    expect(await outer).toBe(reason.message);
    expect(await jobs.log).toEqual(["async finally"]);
  });

  it("is stopped even if it never awaits", async () => {
    const { jobs, stdout } = await start();
    const { limit, abort } = abortable();
    const failure = failureOf(jobs.async_spin(limit));
    await stdout.shows("spin started");
    abort();
    expect(await failure).toBe(reason);
    expect(await jobs.log).toEqual(["spin finally"]);
  });
});

describe.each(["steps", "async_steps"])("the generator %s", (name) => {
  async function consume(generator, onItem = () => {}) {
    for await (const _ of generator) onItem();
  }

  it("runs its finally when aborted during a step or between two, or when a step times out", async () => {
    const { jobs, stdout } = await start();
    const closings = async () => (await jobs.log).filter((entry) => entry === "generator finally").length;

    const during = abortable();
    const failure = failureOf(consume(await jobs[name](during.limit)));
    await stdout.shows("step started");
    during.abort();
    expect(await failure).toBe(reason);
    await eventually(async () => expect(await closings()).toBe(1));

    const between = abortable();
    await expect(consume(await jobs[name](between.limit), between.abort)).rejects.toBe(reason);
    await eventually(async () => expect(await closings()).toBe(2));

    const limited = await jobs[name](kwargs({}, { timeout: 1000 }));
    await expect(consume(limited)).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
    await eventually(async () => expect(await closings()).toBe(3));
  });
});
