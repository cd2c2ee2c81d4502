import { expect, test } from "vitest";
import { capabilities, rand, randn, scope, setThreads, tensor } from "../../../src/index.js";
import { expectRejection, useWorker } from "../../bridge/support.js";
import { copiedBy } from "../../support.js";
import { testEachSet, testProperty } from "../instruction-sets.js";
import { digest } from "../support.js";
import { checkProperty, randomDigest } from "./cases.js";

const shared = useWorker(new URL("oracle.py", import.meta.url));
const module = new URL("cases.ts", import.meta.url);

testProperty("reductions match NumPy", shared, { module, name: "runCase", args: ["reductions"], rounds: 400 });
testProperty("softmax matches NumPy", shared, { module, name: "runCase", args: ["softmax"], rounds: 200 });

testEachSet("a seed gives the same random values", async (run) => {
  expect(await run(module, "randomDigest")).toBe(randomDigest());
});

test.each(["topk", "indexSelect", "join"])("%s matches NumPy", async (name) => {
  expect(await checkProperty(shared.lib, name, 200)).toBe(200);
});

test("the oracle notices a small error, a lost NaN and the wrong one of a tie", async () => {
  const { lib } = shared;
  const x = tensor([2, 2]);
  await expectRejection(lib.check_reduction("sum", x, 0, false, tensor(4.0001)), "ERR_PYTHON", "AssertionError");
  await expectRejection(lib.check_reduction("sum", tensor([NaN]), 0, false, tensor(0)), "ERR_PYTHON", "AssertionError");
  await expectRejection(lib.check_reduction("argmax", x, 0, false, tensor(1n)), "ERR_PYTHON", "AssertionError");
  await expectRejection(lib.check_softmax(x, 0, tensor([0.5, NaN])), "ERR_PYTHON", "AssertionError");
});

test("gives the same bits on any number of threads, and counts no copy", () => {
  const { threads } = capabilities();
  const digests = new Set();
  const copied = copiedBy(() => {
    for (const count of [1, 2, 5]) {
      setThreads(count);
      scope(() => {
        const x = randn([701, 1003], { seed: 2 });
        const along = (dim) => [x.sum(dim), x.argmax(dim), x.softmax(dim), x.t().softmax(dim), x.indexSelect(dim, [1])];
        digests.add(digest([x, x.sum(), ...along(0), ...along(1)]));
      });
    }
  });
  setThreads(threads);
  expect([digests.size, copied]).toEqual([1, 0]);
});

test("draws the numbers of NumPy's Philox", async () => {
  for (const seed of [0, 42, 2n ** 64n - 1n]) {
    const options = { dtype: "float64", seed };
    expect(rand([1001], options).data).toEqual((await shared.lib.philox_uniform(seed, 1001)).data);
    const expected = (await shared.lib.philox_normal(seed, 5000)).data;
    const errors = randn([5000], options).data.map((value, i) => Math.abs(value - expected[i]));
    expect(Math.max(...errors)).toBeLessThan(1e-14);
  }
});

test.each([
  ["uniform", rand],
  ["norm", randn],
])("%s values follow their distribution, independently of each other and of the next seed", async (name, draw) => {
  const values = await shared.lib.p_values(name, draw([2 ** 19], { seed: 3 }), draw([2 ** 19], { seed: 4 }));
  expect(values).toHaveLength(6);
  expect(Math.min(...values)).toBeGreaterThan(0.001);
});

test.each(["bfloat16", "float16", "float32"])(
  "%s draws stay under 1, and are the float64 ones made coarser",
  (dtype) => {
    const both = (draw) => [dtype, "float64"].map((each) => draw([20000], { dtype: each, seed: 9 }));
    const [uniform, fine] = both(rand);
    const steps = 2 ** { bfloat16: 8, float16: 11, float32: 24 }[dtype];
    expect(uniform.toArray()).toEqual(fine.toArray().map((value) => Math.floor(value * steps) / steps));
    const [normal, exact] = both(randn);
    expect(digest([normal])).toBe(digest([exact.astype(dtype)]));
  },
);

test("draws anew without a seed", () => {
  expect(rand([8]).toArray()).not.toEqual(rand([8]).toArray());
});

test("refuses or accepts indices that a worker keeps changing, and never reads outside", async () => {
  const source = tensor([7, 7]);
  const indices = tensor(new BigInt64Array(4096));
  const state = { isDone: false };
  const flipping = shared.lib.flip(indices, 0.3).finally(() => (state.isDone = true));
  const outcomes = new Set();
  while (!state.isDone) {
    try {
      outcomes.add(scope(() => source.indexSelect(0, indices).min().item()));
    } catch (error) {
      outcomes.add(error.code);
    }
    await new Promise(setImmediate);
  }
  await flipping;
  expect(outcomes).toEqual(new Set([7, "ERR_SHAPE"]));
});
