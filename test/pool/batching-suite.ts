// What `batched` does on any kind of pool. Each kind runs this with one worker.
import { AsyncLocalStorage } from "node:async_hooks";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { dispose, scope, stats, tensor } from "../../src/index.js";
import { collect } from "./support.js";

export const folder = fileURLToPath(new URL(".", import.meta.url));

/** Keeps a worker busy until the function that this resolves with is called. */
export async function occupy(jobs): Promise<() => Promise<void>> {
  let release, call;
  await new Promise<void>((started) => {
    call = jobs.wait(() => new Promise((resolve) => ((release = resolve), started())));
  });
  return () => (release(), call);
}

/** Gives each promise's value, or its error's code. */
export function outcomes(promises: Promise<unknown>[]): Promise<any[]> {
  return Promise.all(promises.map((promise) => promise.catch((error) => error.code ?? error)));
}

export const nextTurn = () => new Promise(setImmediate);

export function batchingSuite(start: (options: object) => Promise<any>, { hasNumpy = true } = {}) {
  let workers, jobs;
  beforeAll(async () => {
    workers = await start({ cwd: folder, size: 1, maxQueue: 100, stderr: "ignore" });
    jobs = await workers.import("./batched.py");
  }, 120_000);
  afterAll(() => workers?.close({ timeout: 0 }));
  beforeEach(async () => {
    await jobs.history();
  });

  const evaluating = (source: string, options = {}) =>
    workers.batched(jobs.evaluate, { kwargs: { source }, ...options });

  describe("gathering", () => {
    test("sends the calls of one tick together, in batches of at most maxSize", async () => {
      const upper = workers.batched("./batched.py:upper", { maxSize: 2, kwargs: { suffix: "!" } });
      expect(await Promise.all(["a", "b", "c"].map(upper))).toEqual(["A!", "B!", "C!"]);
      expect(await jobs.history()).toEqual([["a", "b"], ["c"]]);
    });

    test("sends together the calls that one tick's promise jobs make", async () => {
      const upper = workers.batched(jobs.upper);
      const later = async (text, jobsBefore) => {
        for (let count = 0; count < jobsBefore; count++) await Promise.resolve();
        return upper(text);
      };
      await Promise.all([later("a", 0), later("b", 1), later("c", 10)]);
      expect(await jobs.history()).toEqual([["a", "b", "c"]]);
    });

    test("sends a lone item at once, whatever maxWait is, as a batch of one", async () => {
      const upper = workers.batched(jobs.upper, { maxWait: 1e9 });
      await Promise.all([upper("a"), upper("b")]);
      expect(await upper("c")).toBe("C");
      expect(await jobs.history()).toEqual([["a", "b"], ["c"]]);
    });

    test("gathers items while the worker is busy, and counts them as queued", async () => {
      const upper = workers.batched(jobs.upper);
      const release = await occupy(jobs);
      const results = [];
      for (const text of ["a", "b", "c"]) {
        results.push(upper(text));
        await nextTurn();
      }
      expect([workers.queued, workers.status().queued]).toEqual([3, 3]);
      await release();
      expect(await Promise.all(results)).toEqual(["A", "B", "C"]);
      expect([await jobs.history(), workers.queued]).toEqual([[["a", "b", "c"]], 0]);
    });

    test("refuses only the items beyond maxQueue", async () => {
      const echo = workers.batched(jobs.echo, { maxSize: 1000 });
      const release = await occupy(jobs);
      const numbers = Array.from({ length: 100 }, (_, index) => index);
      const accepted = numbers.map(echo);
      expect(await outcomes([echo(100), jobs.history()])).toEqual(["ERR_QUEUE_FULL", "ERR_QUEUE_FULL"]);
      await release();
      expect(await Promise.all(accepted)).toEqual(numbers);
    });

    test("takes the items of higher priority first, and fills their batch with others", async () => {
      const upper = workers.batched(jobs.upper, { maxSize: 3 });
      const release = await occupy(jobs);
      const results = [upper("a"), upper("b"), upper("c", { priority: 1 }), upper("d", { priority: 2 })];
      await release();
      expect(await Promise.all(results)).toEqual(["A", "B", "C", "D"]);
      expect(await jobs.history()).toEqual([["d", "c", "a"], ["b"]]);
    });

    test("runs an async function", async () => {
      const upper = workers.batched(jobs.upper_later);
      expect(await outcomes(["a", "raise", "b"].map(upper))).toEqual(["A", "ERR_PYTHON", "B"]);
    });

    test("refuses bad options", async () => {
      for (const options of [{ maxSize: 0 }, { maxWait: -1 }, { result: "handle" }, { size: 2 }, { stack: 0 }]) {
        expect(() => workers.batched(jobs.echo, options)).toThrow(/^Expected /);
      }
      expect(() => workers.batched(() => {})).toThrow("Expected the target");
      await expect(workers.batched(jobs.echo)(1, { kwargs: {} })).rejects.toThrow("Expected each key of options");
    });
  });

  describe("items", () => {
    test("are stacked by dtype and shape, and all other values form a list", async () => {
      const describe = workers.batched(jobs.describe);
      using row = tensor([1, 2]);
      using square = tensor([[1], [2]]);
      const items = [row, new Float32Array(2), new Int32Array(2), square, [1, 2], Buffer.from("a"), null];
      expect(await Promise.all(items.map(describe))).toEqual([
        "float32[2, 2]",
        "float32[2, 2]",
        "int32[1, 2]",
        "float32[1, 2, 1]",
        ...Array(3).fill("list of 3"),
      ]);
    });

    test("that are tensors form a list, whatever their shapes, for a list's annotation or stack: false", async () => {
      const items = [new Float32Array(2), new Float32Array(3)];
      const shapes = workers.batched("./batched.py:shapes");
      expect(await Promise.all(items.map(shapes))).toEqual(["[2] in a list of 2", "[3] in a list of 2"]);
      expect(await shapes(items[0])).toBe("[2] in a list of 1");
      const describe = workers.batched(jobs.describe, { stack: false });
      expect(await Promise.all(items.map(describe))).toEqual(["list of 2", "list of 2"]);
    });

    test("may be tensors of rank 0, or with no elements", async () => {
      const echo = workers.batched(jobs.echo);
      const items = [tensor(1), tensor(2), tensor(new Int8Array(0))];
      expect(await Promise.all(items.map(echo))).toEqual(items);
      expect(await echo(items[1])).toEqual(items[1]);
    });

    test("are captured at the call", async () => {
      const echo = workers.batched(jobs.echo);
      const [array, whole] = [
        new Float32Array([1, 2]),
        tensor([
          [3, 0],
          [4, 0],
        ]),
      ];
      const nested = { list: [5], bytes: Buffer.from([6]), array, whole };
      const column = whole.slice(null, 0);
      const results = [echo(array), echo(column), echo(nested), echo({ other: new Int8Array([7]) })];
      for (const each of [array, whole.data, nested.list, nested.bytes]) each.fill(0);
      dispose([whole, column]);
      expect(await Promise.all(results)).toEqual([
        tensor([1, 2]),
        tensor([3, 4]),
        {
          list: [5],
          bytes: Buffer.from([6]),
          array: tensor([1, 2]),
          whole: tensor([
            [3, 0],
            [4, 0],
          ]),
        },
        { other: tensor(new Int8Array([7])) },
      ]);
      expect(await jobs.history()).toEqual([2, 2]);
    });

    test("follow annotations, and one that does not fit fails alone", async () => {
      const areas = workers.batched(jobs.areas);
      const boxes = [{ width: 2 }, { width: "wide" }, { width: 3, label: "tile" }];
      expect(await outcomes(boxes.map(areas))).toEqual(["box 4.0", "ERR_VALUE", "tile 9.0"]);
    });

    test("go back as what they were in Python", async () => {
      const items = await Promise.all([jobs.Box(1), jobs.Pair(1, 2), jobs.Box(2), jobs.Scaler(2)]);
      const names = Promise.all([...items, jobs.Box].map(workers.batched(jobs.type_names)));
      workers.release(items[3]);
      expect(await names).toEqual(["Box", "Pair", "Box", "Scaler", "type"]);
    });

    test("that cannot be encoded are refused at the call", async () => {
      const echo = workers.batched(jobs.echo);
      const disposed = tensor([1]);
      disposed.dispose();
      const results = [echo(1), echo({ bad: Symbol("x") }), echo(disposed), echo(2)];
      await expect(results[1]).rejects.toThrow("Cannot send item.bad");
      expect(await outcomes(results)).toEqual([1, "ERR_VALUE", "ERR_DISPOSED", 2]);
      expect(await jobs.history()).toEqual([2]);
    });

    test("have their callbacks run in their own caller's context", async () => {
      const storage = new AsyncLocalStorage();
      const callEach = workers.batched(jobs.call_each);
      const results = ["a", "b"].map((name) => storage.run(name, () => callEach(() => storage.getStore())));
      expect(await Promise.all(results)).toEqual(["a", "b"]);
      storage.disable();
    });

    test("that hold an iterable run once, alone", async () => {
      const total = evaluating("[sum(each) for each in x]");
      const results = [total([1, 2].values()), total(null), total([3, 4].values())];
      expect(await outcomes(results)).toEqual([3, "ERR_PYTHON", 7]);
    });
  });

  describe("results", () => {
    test("are their callers' own, and outlive the other callers' scopes", async () => {
      const echo = workers.batched(jobs.echo);
      const before = stats().liveTensors;
      let dropped;
      const [, kept, bare] = await Promise.all([
        scope(async () => void (dropped = await echo(new Float32Array([1, 1])))),
        scope(() => echo(new Float32Array([2, 2]))),
        echo(new Float32Array([3, 3])),
      ]);
      expect([dropped.isDisposed, await jobs.history()]).toEqual([true, [3]]);
      expect([...new Float32Array(kept.data.buffer), ...new Float32Array(bare.data.buffer)]).toEqual([2, 2, 3, 3]);
      dispose([kept, bare]);
      expect(stats().liveTensors).toBeLessThanOrEqual(before);
    });

    test("that are one tensor or one object in Python are apart in Node", async () => {
      const repeat = evaluating("[{'all': x, 'colour': Colour.RED}] * n", { stack: false });
      const [first, second] = await Promise.all([new Float32Array([1]), new Float32Array([2])].map(repeat));
      first.all[0].data[0] = 9;
      dispose(first);
      expect([second.all[0].item(), await second.colour.name]).toEqual([1, "RED"]);
      const before = (await workers.stats()).handles;
      dispose(second);
      expect((await workers.stats()).handles).toBe(before - 1);
    });

    test("that are generators follow their own caller's signal", async () => {
      const count = evaluating("[(i for i in range(k)) for k in x]");
      const leaving = new AbortController();
      const [left, stayed] = await Promise.all([count(2, { signal: leaving.signal }), count(3)]);
      leaving.abort("left");
      expect(await outcomes([collect(left), collect(stayed)])).toEqual(["left", [0, 1, 2]]);
      dispose([left, stayed]);
    });

    test("go back as what they were in Python", async () => {
      const [, box] = await Promise.all([1, 2].map(evaluating("[Box(Colour, Pair(k, Scaler(k))) for k in x]")));
      expect(await workers.eval`repr(${box}.label.right.factor) + type(${box}).__name__`).toBe("2Box");
    });

    test("are split field by field in tuples, dicts and records", async () => {
      const split = evaluating("{'pair': Pair(x, (None, x)), 'out': Output([2 * i for i in x], [n] * n), 7: x}");
      const [first, second] = await Promise.all([1, 2].map(split));
      expect(Object.fromEntries(second)).toEqual({ pair: [2, [null, 2]], out: { doubled: 4, count: 2 }, 7: 2 });
      expect(first.get("pair").left).toBe(1);
      expect(await Promise.all([1, 2].map(evaluating("None")))).toEqual([null, null]);
    });

    test.each([
      ["x + [0]", "ERR_SHAPE", "was given 1 item, but its result has 2 items"],
      ["x[:1]", "ERR_SHAPE", "was given 3 items, but its result has 1 item."],
      ["{'a': x, 'total': sum(x)}", "ERR_VALUE", "its result['total'] is a number, which cannot be split"],
      ["(i for i in x)", "ERR_VALUE", "its result is a Python generator"],
    ])("that are %s fail each item with a clear error", async (source, code, text) => {
      for (const result of [1, 2, 3].map(evaluating(source))) {
        expect(await result.catch((error) => error)).toMatchObject({ code, message: expect.stringContaining(text) });
      }
    });

    test.runIf(hasNumpy)("that are strided are split along their first axis", async () => {
      const reversed = evaluating("(x[:, ::-1], x.T.copy().T, x.sum(axis=1), list(x))");
      const [, second] = await Promise.all([new Int8Array([1, 2]), new Int8Array([3, 4])].map(reversed));
      expect(second.map((each) => each.toArray())).toEqual([[4, 3], [3, 4], 7n, [3, 4]]);
    });
  });

  describe("failures", () => {
    test("cost only the item that raises, in a few reruns", async () => {
      const texts = Array.from({ length: 16 }, (_, index) => (index === 5 ? "raise" : `t${index}`));
      const results = await outcomes(texts.map(workers.batched(jobs.upper)));
      expect(results).toEqual(texts.map((text) => (text === "raise" ? "ERR_PYTHON" : text.toUpperCase())));
      expect(await jobs.history()).toHaveLength(1 + 2 * 4);
    });

    test("of the target itself reach every item", async () => {
      const absent = workers.batched("./batched.py:absent");
      expect(await outcomes([new Int8Array(1), new Int8Array(1), "a", "b"].map(absent))).toEqual(
        Array(4).fill("ERR_PYTHON"),
      );
    });

    test("cost only the item that the function leaves out", async () => {
      expect(await outcomes(["a", "drop", "b"].map(workers.batched(jobs.upper)))).toEqual(["A", "ERR_SHAPE", "B"]);
    });

    test.runIf(hasNumpy)("are rerun on the items as they were, not as the function left them", async () => {
      for (const [options, wrap] of [
        [{}, (x) => x],
        [{ stack: false }, (x) => x],
        [{}, (x) => ({ x })],
      ] as const) {
        const halve = workers.batched(jobs.halve_in_place, options);
        const results = await outcomes([8, -1, 4].map((value) => halve(wrap(new Float32Array([value])))));
        expect(results).toEqual([tensor([4]), "ERR_PYTHON", tensor([2])]);
      }
    });

    test("leave out an item that is aborted or times out while it waits", async () => {
      const upper = workers.batched(jobs.upper);
      const release = await occupy(jobs);
      const leaving = new AbortController();
      const results = [upper("a", { signal: leaving.signal }), upper("b", { timeout: 1 }), upper("c")];
      leaving.abort("left");
      expect(await outcomes(results.slice(0, 2))).toEqual(["left", "ERR_TIMEOUT"]);
      expect(workers.queued).toBe(1);
      await release();
      expect([await results[2], await jobs.history()]).toEqual(["C", [["c"]]]);
    });

    test("leave a running batch to its other callers", async () => {
      const callEach = workers.batched(jobs.call_each);
      const leaving = new AbortController();
      const { signal } = new AbortController();
      const results = [
        callEach(() => leaving.abort("left"), { signal: leaving.signal }),
        callEach(() => 2, { signal }),
      ];
      expect(await outcomes(results)).toEqual(["left", 2]);
    });

    test("cancel a batch whose callers have all left", async () => {
      const spin = workers.batched(jobs.spin);
      const leaving = new AbortController();
      const { signal } = leaving;
      const results = [spin(() => leaving.abort("left"), { signal }), spin(null, { signal })];
      expect(await outcomes(results)).toEqual(["left", "left"]);
      expect(await jobs.history()).toEqual(["cancelled"]);
    });
  });

  describe("contexts", () => {
    test("an item from inside a callback runs at once, apart from those that wait outside", async () => {
      const upper = workers.batched(jobs.upper);
      const release = await occupy(jobs);
      const calling = jobs.call_each([() => Promise.all([upper("in"), upper("too")])]);
      const outside = upper("out");
      await release();
      expect([await calling, await outside]).toEqual([[["IN", "TOO"]], "OUT"]);
      expect(await jobs.history()).toEqual([["in", "too"], ["out"]]);
    });

    test("the items of a with block see its manager, and no other caller's do", async () => {
      const states = workers.batched(jobs.switch_states);
      let entered, resume;
      const isEntered = new Promise((resolve) => (entered = resolve));
      const inside = workers.with(jobs.Switch(), async () => {
        await new Promise((resolve) => ((resume = resolve), entered()));
        return Promise.all([states(1), states(2)]);
      });
      await isEntered;
      const outside = states(3);
      resume();
      expect([await inside, await outside]).toEqual([
        [
          [true, 2],
          [true, 2],
        ],
        [false, 1],
      ]);
    });
  });

  test(
    "an item that crashes the worker costs only itself, and two workers",
    { tags: ["slow"], timeout: 120_000 },
    async () => {
      const before = (await workers.stats()).restarts;
      const results = await outcomes(["a", "b", "crash", "c", "d"].map(workers.batched(jobs.upper)));
      expect(results).toEqual(["A", "B", "ERR_WORKER_EXITED", "C", "D"]);
      expect((await workers.stats()).restarts).toBe(before + 2);
    },
  );

  test("close() finishes the waiting items, with their reruns, and refuses later ones", async () => {
    const upper = workers.batched(jobs.upper, { maxWait: 1e9 });
    const results = outcomes(["a", "raise", "b"].map(upper));
    const closed = workers.close();
    expect(await outcomes([upper("late")])).toEqual(["ERR_WORKER_CLOSED"]);
    expect(await results).toEqual(["A", "ERR_PYTHON", "B"]);
    await closed;
  });
}
