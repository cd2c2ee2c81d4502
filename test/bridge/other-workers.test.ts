// A returned value in a worker other than the one that it came from.
import { expect, test } from "vitest";
import { dispose, pool, spawn, tensor } from "../../src/index.js";
import { spawnInFixtures } from "../conformance/kind.js";
import { collect, python } from "../support.js";
import { eventually } from "../process/support.js";

test("a value outlives its worker, and is plain data where its class or its attribute is not", async () => {
  const first = await spawnInFixtures();
  const source = "[Layer(1), node('S'), local(), collections.defaultdict(lambda: 1, a=2.0)]";
  const values = await first.call("./ordinary.py:evaluate", [source]);
  await first.close();

  await using second = await spawnInFixtures();
  expect(await second.call("./ordinary.py:evaluate", ["[repr(x), x[1].label]", values])).toEqual([
    "[Layer(size=1, how=<How.MEAN: 'mean'>), ['cats', 1.0], (1.0,), defaultdict(None, {'a': 2.0})]",
    "S",
  ]);
  await using stranger = await spawn({ python });
  expect(await stranger.repr(values[0])).toBe("{'size': 1, 'how': 'mean'}");
});

test("what a worker keeps for a value is freed when Node collects the value", async () => {
  await using py = await spawnInFixtures();
  await py.call("./ordinary.py:local").then(async (value) => {
    expect([(await py.stats()).handles, value.a]).toEqual([1, 1]);
  });
  await eventually(async () => {
    await collect();
    expect((await py.stats()).handles).toBe(0);
  });
});

test("a pool sends a tensor back to its graph, and a gradient fails in another worker", { tags: "slow" }, async () => {
  await using workers = await pool({ python, size: 2, arrays: "torch" });
  const torch = await workers.import("torch");
  const [first, second] = await Promise.all([torch.nn.Identity(), torch.nn.Identity()]);
  const leaf = await workers.eval`${first}(${tensor([2])}).requires_grad_()`;
  let power = leaf;
  for (let i = 0; i < 3; i++) power = await torch.mul(power, leaf);
  await torch.autograd.backward(power);
  expect((await workers.getattr(leaf, "grad")).toArray()).toEqual([32]);
  const elsewhere = await second(power);
  expect(elsewhere.toArray()).toEqual([16]);
  await expect(elsewhere.backward()).rejects.toThrow("in another worker of the pool");

  await using stranger = await spawn({ python, arrays: "torch" });
  expect(await stranger.eval`${power}.requires_grad or ${power.neg()}.requires_grad`).toBe(false);
  dispose([first, second]);
});

test("a tensor in a graph does not keep a pool from recycling its worker", { tags: "slow" }, async () => {
  await using workers = await pool({ python, size: 1, maxCalls: 1 });
  const [pid] = workers.pids;
  using leaf = await workers.call("torch:ones", [2], { kwargs: { requires_grad: true } });
  expect(await workers.call("os:getpid")).not.toBe(pid);
  expect(await workers.eval`${leaf}.tolist()`).toEqual([1, 1]);
});
