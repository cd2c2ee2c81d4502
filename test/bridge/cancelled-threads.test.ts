// What test/conformance/cancelled-threads.ts cannot do with its one worker.
import { getEventListeners } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, describe, expect, test } from "vitest";
import { kwargs } from "../../src/index.js";
import { addon } from "../../src/native/addon.js";
import { signalled } from "../connect/support.js";
import { eventually, failureOf } from "../process/support.js";
import { python } from "../support.js";
import { start, useWorker } from "./support.js";

const folder = mkdtempSync(join(tmpdir(), "tensorspan-"));
afterAll(() => rmSync(folder, { recursive: true }));
const path = (name) => join(folder, name);
const told = (name) => readFileSync(path(name), "utf8");

test("cancelled() is false in plain Python, whose threads it leaves alone", async () => {
  const code =
    "from threading import Thread; s = Thread.start; import tensorspan as t; print(t.cancelled(), s is Thread.start)";
  expect((await execa(python, ["-c", code])).stdout).toBe("False True");
});

test("closing a worker tells the threads of what is unfinished, and no others", async () => {
  await using py = await start({ gracePeriod: 60_000 });
  const lib = await py.import("./waiting_threads.py");
  await lib.finished(path("finished"));
  using stream = await lib.stream(path("stream"));
  await stream.__next__();
  const [[awaits, isAwaiting], [nests, isNested]] = [signalled(), signalled()];
  const calls = [failureOf(lib.awaiting(path("awaiting"), awaits))];
  await isAwaiting;
  calls.push(failureOf(lib.joining(path("outer"), () => lib.joining(path("nested"), nests))));
  await isNested;
  await py.close();
  await Promise.all(calls);
  expect(["finished", "stream", "awaiting", "outer", "nested"].map(told).join()).toBe("False,True,True,True,True");
});

test("a stream whose handle is collected is left, and stops listening to its signal", async () => {
  await using py = await start();
  const { signal } = new AbortController();
  await py.call("./waiting_threads.py:stream", [path("collected")], { signal }).then((stream) => stream.__next__());
  await eventually(() => {
    addon.collectNow();
    expect(told("collected")).toBe("True");
  });
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

test("the first job of a worker's first executor belongs to its call, and the next job does not", async () => {
  await using py = await start();
  const lib = await py.import("./waiting_threads.py");
  const stop = new AbortController();
  const call = lib.first_job(path("job"), () => stop.abort("enough"), kwargs({}, { signal: stop.signal }));
  expect(await failureOf(call)).toBe("enough");
  expect([await lib.later_job(), told("job")]).toEqual([false, "True"]);
});

describe("transformers' generate", { tags: ["slow"] }, () => {
  const w = useWorker("./tiny_language_model.py");

  test.each(["generator", "streamer", "async_generator"])("behind a %s stops when its client leaves", async (name) => {
    const stop = new AbortController();
    const open = async (...args) => {
      const steps = (await w.lib[name](...args))[Symbol.asyncIterator]();
      await steps.next();
      return steps;
    };
    const aborted = await open("aborted", kwargs({}, { signal: stop.signal }));
    const [broken, staying] = [await open("broken"), await open("staying", 300)];
    stop.abort("enough");
    expect(await w.lib.tokens_made("aborted")).toBeLessThan(100_000);
    await broken.return();
    expect(await w.lib.tokens_made("broken")).toBeLessThan(100_000);
    for await (const _ of staying);
    expect(await w.lib.tokens_made("staying")).toBe(300);
    expect(await failureOf(aborted.next())).toBe("enough");
  });
});
