import { describe, expect, test } from "vitest";
import { kwargs, ones, scope, stats, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually } from "../process/support.js";
import { collect } from "../support.js";
import type { Subject } from "./kind.js";

const bytes = (size) => zeros([size], { dtype: "uint8" });

export function memory(w: Subject) {
  const copied = async () => stats().copiedBytes + (await w.py.stats()).copiedBytes;
  const shared = (value) => (w.sharesMemory ? value : 0);

  describe.each([16, 16 * 2 ** 20])("with %i bytes", (size) => {
    test(`a tensor is ${w.sharesMemory ? "one memory with no copy" : "copied each way, and counted"}`, async () => {
      using x = bytes(size);
      const before = await copied();
      using back = await w.lib.remember(x);
      const cost = (await copied()) - before;
      if (w.sharesMemory) expect(cost).toBe(0);
      else expect(cost).toBeGreaterThanOrEqual(2 * size);

      await w.lib.poke(0, 5);
      x.data[1] = 6;
      back.data[2] = 7;
      expect([...x.data.subarray(0, 3)]).toEqual([shared(5), 6, shared(7)]);
      expect([...back.data.subarray(0, 3)]).toEqual([shared(5), shared(6), 7]);
      expect(await w.lib.peek(3)).toEqual([5, shared(6), shared(7)]);
    });

    test("a typed array is a snapshot, taken at the call", async () => {
      const array = new Uint8Array(size).fill(1);
      const pending = [w.py.call("time:sleep", [0.01]), w.lib.remember(array)];
      array.fill(2);
      using back = (await Promise.all(pending))[1];
      await w.lib.poke(0, 5);
      expect([await w.lib.peek(2), back.data.at(-1), array[0]]).toEqual([[5, 1], 1, 2]);
    });

    test("what Python kept of a tensor outlives Node's", async () => {
      await scope(async () => {
        await w.lib.remember(ones([size], { dtype: "uint8" }));
      });
      using _reuse = bytes(size);
      expect(await w.lib.peek(2)).toEqual([1, 1]);
    });

    test("the data of a result outlives its disposal", async () => {
      const echo = (value) => scope(async () => (await w.lib.echo(new Uint8Array(size).fill(value))).data);
      const arrays = [await echo(1), await echo(2), await echo(3)];
      expect(arrays.map((array) => array.at(-1))).toEqual([1, 2, 3]);
    });

    // Without NumPy, Python has no array of its own to return.
    test.runIf(w.hasNumpy)("an array that Python keeps is returned as a value", async () => {
      using result = await w.lib.evaluate("remember(np.zeros(x, np.uint8))", size);
      await w.lib.poke(0, 5);
      result.data[1] = 6;
      expect([result.data[0], await w.lib.peek(2)]).toEqual([0, [5, 0]]);
    });

    test.runIf(w.hasNumpy)("each yield of one buffer is a snapshot", () =>
      scope(async () => {
        const steps = [];
        for await (const step of await w.lib.refill(size)) steps.push(step);
        expect(steps.map((step) => step.data.at(-1))).toEqual([0, 1, 2]);
      }),
    );
  });

  test(`a callback's write ${w.sharesMemory ? "reaches" : "does not reach"} the caller's tensor`, async () => {
    using x = bytes(2);
    using result = await w.lib.apply((seen) => ((seen.data[0] = 5), seen), x);
    expect([...x.data, ...result.data]).toEqual([shared(5), 0, 5, 0]);
  });

  test.runIf(features.memoryAccounting).each([
    ["handles", "__import__('types').SimpleNamespace(held=bytearray(x))", () => {}],
    ["half-read generators", "(len(held) for held in [bytearray(x)] * 2)", (it) => it[Symbol.asyncIterator]().next()],
  ])("Python's memory prompts the collection of forgotten %s", { tags: "slow" }, async (_, source, use) => {
    await collect();
    const before = (await w.py.stats()).handles;
    let most = 0;
    for (let i = 0; i < 40; i++) {
      await use(await w.lib.evaluate(source, 32 * 2 ** 20));
      most = Math.max(most, (await w.py.stats()).handles - before);
    }
    expect(most).toBeLessThan(25);
  });

  test("neither side keeps a tensor or a handle, however a call ends", async () => {
    const usage = async () => {
      const { liveTensors, liveBytes, handles } = await w.py.stats();
      return [stats().liveTensors, stats().liveBytes, liveTensors, liveBytes, handles];
    };
    await w.lib.forget();
    await collect();
    const before = await usage();
    await scope(async () => {
      const x = bytes(2 ** 20);
      await w.lib.echo({ x, typed: new Float32Array(1000), counter: await w.lib.Counter() });
      await w.lib.echo(x, kwargs({}, { result: "handle" }));
      await w.lib.echo_async(x);
      await w.lib.apply((seen) => seen.dispose(), x);
      for await (const _ of await w.lib.evaluate("(x for _ in range(3))", x)) break;
      await expectRejection(w.lib.evaluate("1 / 0", x), "ERR_PYTHON");
      await expectRejection(w.lib.echo([x, /a/]), "ERR_VALUE");
      await expectRejection(w.lib.evaluate("[x, Counter(), ['a' * 2**20] * 2**11]", x), "ERR_TOO_LARGE");
      await w.lib.evaluate("[x, Counter(), cyclic()]", x);
      await expectRejection(w.lib.spin(null, x, kwargs({}, { timeout: 20 })), "ERR_TIMEOUT");
      expect(stats().liveTensors).toBeGreaterThan(before[0]);
    });
    // Something of an earlier test may be freed late, so a figure may fall.
    const excess = async () => (await usage()).map((figure, index) => Math.max(0, figure - before[index]));
    await eventually(async () => expect(await excess()).toEqual([0, 0, 0, 0, 0]), 10_000);
  });
}
