import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { kwargs, pool, spawn } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { failureOf } from "../process/support.js";
import { python, runProgram } from "../support.js";
import { logging, LOGS, messagesOf } from "./logs.js";
import { collectWarnings } from "./support.js";

const slow = { tags: ["slow"] };
const folder = mkdtempSync(join(tmpdir(), "tensorspan-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

describe("a worker", () => {
  logging((options) => spawn({ python, transport: "ring", ...options }));
});

describe("a worker on ZeroMQ", slow, () => {
  logging((options) => spawn({ python, transport: "zeromq", ...options }));
});

describe("a pool", slow, () => {
  logging((options) => pool({ python, size: 1, ...options }));
});

describe("Pyodide", slow, () => {
  logging((options) => spawn({ runtime: "pyodide", ...options }), { hasThreads: false });
});

async function start(options = {}) {
  const seen = { records: [] as any[], stderr: "" };
  const stderr = new Writable({ write: (chunk, _, done) => done(void (seen.stderr += chunk)) });
  const py = await spawn({ python, stderr, onLog: (record) => void seen.records.push(record), ...options });
  onTestFinished(() => py.close());
  const lib = await py.import(LOGS);
  seen.records.length = 0;
  return { py, lib, seen };
}

describe("logging's configuration", () => {
  test("is untouched without onLog", async () => {
    const { py, lib, seen } = await start({ onLog: undefined });
    await lib.say();
    await lib.fail();
    expect(seen.stderr).toMatch(/^it failed\n/);
    expect(await py.eval`"tensorspan._bridge.logs" in __import__("sys").modules`).toBe(false);
  });

  test.each([
    ["DEBUG", ["debug", "info", "error"]],
    ["ERROR", ["error"]],
  ])("has basicConfig's level %s, and repeats nothing on stderr", async (level, messages) => {
    const { lib, seen } = await start();
    await lib.fail();
    await lib.warn("soon");
    await lib.configure(level);
    expect([messagesOf(seen.records), seen.stderr]).toEqual([["it failed", "soon", ...messages], ""]);
  });

  test("has INFO for the program's loggers alone, until it sets a level", async () => {
    const { py } = await start();
    const logging = await py.import("logging");
    const levels = () => py.eval`[${logging}.getLogger(name).getEffectiveLevel() for name in ("mine", "msgspec.x")]`;
    expect(await levels()).toEqual([20, 30]);
    await logging.root.setLevel("WARNING");
    expect(await levels()).toEqual([30, 30]);
    await logging.root.setLevel("INFO");
    expect(await levels()).toEqual([20, 20]);
  });

  test("keeps the program's own handlers", async () => {
    const { lib, seen } = await start();
    const file = join(folder, "log");
    await lib.configure_handlers(file);
    expect(messagesOf(seen.records)).toEqual(["configured"]);
    expect([readFileSync(file, "utf8"), seen.stderr]).toEqual(["configured\n", "mine: configured\n"]);
  });

  test("leaves caught warnings to the program, and gives captured ones once", async () => {
    const { lib, seen } = await start();
    expect(await lib.capture_warnings()).toBe(1);
    expect(messagesOf(seen.records)).toEqual([expect.stringContaining("FutureWarning: captured")]);
  });

  test("need not make a library's logger propagate", slow, async () => {
    // transformers propagates its records wherever CI is set.
    const { lib, seen } = await start({ env: { CI: "" } });
    expect(await lib.libraries()).toEqual([false, false]);
    expect(messagesOf(seen.records).slice(-2)).toEqual(["from torch._dynamo.utils", "from transformers.models"]);
    expect(seen.stderr).not.toContain("from t");
  });
});

describe("the worker's process", slow, () => {
  test("leaves a forked child's records on stderr", async () => {
    const { lib, seen } = await start();
    await lib.fork();
    expect(messagesOf(seen.records.filter(({ category }) => !category))).toEqual(["from the parent"]);
    expect(seen.stderr).toMatch(/from the child\n.*the child's warning/);
  });

  test.each(["ring", "zeromq"])("gives its last record before its crash, over %s", async (transport) => {
    const { lib, seen } = await start({ transport });
    await expectRejection(lib.crash(), "ERR_WORKER_EXITED");
    expect(messagesOf(seen.records)).toEqual(["last words"]);
  });

  test("gives what a call logs while close ends it", async () => {
    const { py, lib, seen } = await start();
    const ended = failureOf(lib.sleep_logging());
    await expect.poll(() => seen.records).toHaveLength(1);
    await Promise.all([py.close(), ended]);
    expect(messagesOf(seen.records)).toEqual(["sleeping", "cleaning up"]);
  });

  test.each([
    [{ python, transport: "ring" }, ""],
    [{ python, transport: "zeromq" }, "process.exit()"],
    [{ runtime: "pyodide" }, ""],
  ])("gives what it logs while Node exits: %j %s", async (options, ending) => {
    const count = await runProgram(`
      let count = 0;
      const py = await T.spawn({ ...${JSON.stringify(options)}, onLog: () => void count++ });
      await py.call(${JSON.stringify(`${LOGS}:at_exit`)}, [3000]);
      process.on("exit", () => console.log(count));
      ${ending}`);
    expect(count).toBe(3001);
  });
});

describe("an onLog that", () => {
  test("is no function is refused", () =>
    expectRejection(spawn({ python, onLog: "stderr" as any }), "ERR_INVALID_ARGUMENT", "onLog"));

  test.each([
    ["throws", (error) => expect.unreachable(error.message)],
    ["rejects", (error) => Promise.reject(error)],
  ])("%s is warned of once, and gets the later records", async (_, fail) => {
    const warnings = collectWarnings();
    let count = 0;
    const { lib } = await start({ onLog: () => fail(new Error(`failure ${++count}`)) });
    await lib.flood(3);
    expect([count, warnings]).toEqual([4, [expect.stringMatching(/onLog failed.*failure 1/)]]);
  });

  test("calls the worker gets its answer after the call that logged", async () => {
    const answers: any[] = [];
    const { py, lib } = await start({
      onLog: ({ message }) => message.startsWith("hello") && answers.push(py.call("builtins:len", [message])),
    });
    await py.with(py.call("contextlib:nullcontext"), () => lib.say());
    expect(await Promise.all(answers)).toEqual([8]);
  });

  test("is slow holds the worker back, and misses nothing", slow, async () => {
    const warnings = collectWarnings();
    let [queue, started, finished, mostPending] = [Promise.resolve(), 0, 0, 0];
    const onLog = () => {
      mostPending = Math.max(mostPending, ++started - finished);
      return (queue = queue.then(() => setTimeout(10)).then(() => void (finished += 1)));
    };
    const { lib } = await start({ onLog });
    await lib.flood(200, 2 ** 20 - 100);
    expect([started, warnings]).toEqual([201, []]);
    expect(mostPending).toBeLessThan(50);
  });

  test("is slower than a thread that never stops logging lets Node exit", slow, async () => {
    const program = `
      let start;
      const started = new Promise((resolve) => (start = resolve));
      const onLog = ({ message }) => {
        if (message.startsWith("500 ")) start();
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
      };
      const py = await T.spawn({ python: ${JSON.stringify(python)}, onLog });
      const alive = setInterval(() => {}, 1000);
      await Promise.all([py.call(${JSON.stringify(`${LOGS}:flood_from_thread`)}), started]);
      clearInterval(alive);
      process.on("exit", () => console.log(true));`;
    expect(await runProgram(program)).toBe(true);
  });

  test("awaits the flooding worker loses records, with a warning, and hangs nothing", slow, async () => {
    const warnings = collectWarnings();
    const answers: any[] = [];
    const { py, lib } = await start({
      onLog: ({ message }) => message !== "imported" && answers[answers.push(py.call("os:getpid")) - 1],
    });
    await lib.flood(100, 2 ** 20 - 100);
    expect(warnings).toEqual([expect.stringContaining("dropped")]);
    const { length } = await Promise.all(answers);
    expect(length).toBeLessThan(50);
    await setTimeout();
    await lib.say();
    expect(await Promise.all(answers)).toHaveLength(length + 1);
  });

  test("cannot run holds back a worker with no ring to fill, whose call can be cancelled", slow, async () => {
    const path = join(folder, "progress");
    const { lib, seen } = await start({ runtime: "pyodide", python: undefined });
    const stop = new AbortController();
    const ended = failureOf(lib.flood_until(path, 100_000, kwargs({}, { signal: stop.signal })));
    await expect.poll(() => seen.records.length).toBeGreaterThan(0);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
    expect(statSync(path).size - seen.records.length).toBeLessThan(20);
    stop.abort();
    await ended;
    await lib.say();
    expect(seen.records.at(-1).message).toBe("hello, 7");
  });
});
