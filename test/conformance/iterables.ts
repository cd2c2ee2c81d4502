import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { PassThrough, Readable } from "node:stream";
import { beforeAll, expect, test } from "vitest";
import { kwargs, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { signalled } from "../connect/support.js";
import { eventually, failureOf } from "../process/support.js";
import { collect } from "../support.js";
import type { Subject } from "./kind.js";

function* count(length, log: unknown[] = []) {
  try {
    for (let i = 0; i < length; i++) {
      log.push(i);
      yield i;
    }
  } finally {
    log.push("finally");
  }
}

async function* countAsync(length, log?) {
  yield* count(length, log);
}

class Dataset {
  log = [];
  [Symbol.iterator]() {
    return count(3, this.log);
  }
}

const SOURCES = {
  "a generator": () => count(3),
  "an async generator": () => countAsync(3),
  "a Node stream": () => Readable.from(count(3)),
  "a ReadableStream": () => Readable.toWeb(Readable.from(count(3))),
  "a map's keys": () => new Map([0, 1, 2].map((key) => [key, null])).keys(),
  "an instance of an iterable class": () => new Dataset(),
  "a plain object that is iterable": () => ({ [Symbol.asyncIterator]: () => countAsync(3) }),
};

export function iterables(w: Subject) {
  let lib;
  beforeAll(async () => void (lib = await w.py.import("./consumers.py")));

  test.each(Object.entries(SOURCES))(
    "%s works with for and async for, at any depth, and comes back",
    async (_, make) => {
      const walked = [lib.nested({ inner: [make()] }), lib.gather(make()), lib.from_callback(make)];
      expect(await Promise.all(walked)).toEqual(Array(3).fill([0, 1, 2]));
      const source = make();
      expect((await w.lib.echo([source]))[0]).toBe(source);
      expect(await lib.take(source, 9)).toEqual([0, 1, 2]);
    },
  );

  test("an iterator runs one step for each next, also after its call, and is closed when Python drops it", async () => {
    const log = [];
    const items = count(9, log);
    await lib.kept.append(items);
    expect(log).toEqual([]);
    expect(await lib.take(items, 1)).toEqual([0]);
    expect([await w.py.eval`next(${lib}.kept[0])`, log]).toEqual([1, [0, 1]]);
    await lib.kept.clear();
    expect(log).toEqual([0, 1, "finally"]);
  });

  test("close ends an iterator, and a stream that Python leaves is destroyed", async () => {
    const log = [];
    expect([await lib.close_early(countAsync(9, log)), log]).toEqual([[], [0, "finally"]]);
    const streams = [Readable.from(count(99)), Readable.from(count(99))];
    expect([await lib.first_async(streams[0]), await lib.take(streams[1], 0)]).toEqual([0, []]);
    await eventually(() => expect(streams.map((stream) => stream.destroyed)).toEqual([true, true]));
  });

  test("a repeatable iterable starts afresh for each loop, and an iterator stays exhausted", async () => {
    const dataset = new Dataset();
    expect(await lib.epochs(dataset)).toEqual([[0, 1, 2], [0], [0, 1, 2]]);
    expect(dataset.log.filter((event) => event === "finally")).toHaveLength(3);
    expect(await lib.skip_header(dataset)).toEqual([0, [1, 2], [0, 1, 2]]);
    expect(await lib.epochs(count(3))).toEqual([[0, 1, 2], [], []]);
    expect(await lib.epochs(Readable.from(count(3)))).toEqual([[0, 1, 2], [], []]);
  });

  test("what an iterator throws is the rejection's cause", async () => {
    const thrown = new RangeError("halfway");
    function* failing() {
      yield 1;
      throw thrown;
    }
    for (const call of [lib.take(failing(), 9), lib.gather(failing())].map(failureOf)) {
      const error = await call;
      expect([error.type, error.cause === thrown]).toEqual(["JavaScriptError", true]);
    }
    expect((await failureOf(lib.gather(createReadStream("absent.txt")))).cause.code).toBe("ENOENT");
    await expectRejection(lib.take([Symbol("no item")].values(), 1), "ERR_PYTHON", "an item of the Array Iterator");
  });

  test("items are any values, and follow the annotation of the items", async () => {
    const described = await lib.describe([{ rate: 1 }].values(), { [Symbol.iterator]: () => [2].values() });
    expect(described).toEqual(["Config(rate=1.0)", "2.0"]);
    await expectRejection(lib.describe([{ rat: 1 }].values(), []), "ERR_PYTHON", "an item of the Array Iterator");
    function* batches() {
      using batch = tensor([1, 2]);
      yield batch;
      yield undefined;
      yield w.lib.echo("from Python");
    }
    const [batch, ...rest] = await lib.take(batches(), 9);
    expect([batch.toArray(), ...rest]).toEqual([[1, 2], null, "from Python"]);
    batch.dispose();
  });

  test("readline loses no line before Python asks for one", async () => {
    await lib.kept.append(createInterface({ input: Readable.from(["a\nb\n"]) }));
    expect(await w.py.eval`list(${lib}.kept.pop())`).toEqual(["a", "b"]);
  });

  test.each(["take", "first_async"])("cancelling %s ends its wait for an item, and closes the source", async (name) => {
    const stalled = new PassThrough();
    const stop = new AbortController();
    stalled.on("newListener", (event) => event === "readable" && stop.abort("enough"));
    const args = name === "take" ? [stalled, 1] : [stalled];
    expect(await failureOf(lib[name](...args, kwargs({}, { signal: stop.signal })))).toBe("enough");
    await eventually(() => expect(stalled.destroyed).toBe(true));
  });

  test("an iterator is released once Python has dropped it", async () => {
    const weak = await (async () => {
      const dataset = new Dataset();
      await lib.epochs(dataset);
      return new WeakRef(dataset);
    })();
    await expect.poll(() => collect().then(() => weak.deref() === undefined), { timeout: 10_000 }).toBe(true);
  });

  test.runIf(w.hasThreads)("async for leaves the event loop running, and a timeout there loses no item", async () => {
    const [timedOut, hasTimedOut] = signalled();
    async function* slow() {
      await hasTimedOut;
      yield* count(3);
    }
    expect(await lib.gather_patiently(slow(), timedOut)).toEqual([0, 1, 2]);
  });

  test("the calls that a step of async for makes run on the calls' own thread", async () => {
    const thread = () => w.py.call("threading:get_ident").then(String);
    async function* threads() {
      yield await thread();
    }
    const contextlib = await w.py.import("contextlib");
    const inBlock = await w.py.with(contextlib.nullcontext(), () => lib.gather(threads()));
    expect([await lib.gather(threads()), inBlock].flat()).toEqual(Array(2).fill(await thread()));
    // The worker's queue stands still during a callback, so there the step cannot wait for it.
    expect(await w.lib.apply(() => lib.gather(threads()))).toHaveLength(1);
  });

  test.runIf(w.hasThreads)("threads can share an iterator, and one that drops it closes it", async () => {
    expect(await lib.share(countAsync(50))).toEqual([...count(50)]);
    const log = [];
    await lib.drop_later(count(9, log));
    await eventually(() => expect(log).toEqual([0, "finally"]));
  });
}
