import { expect, test } from "vitest";
import { kwargs, stats, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { eventually, MiB, start } from "../process/support.js";
import { join, relay, serve } from "../remote/support.js";
import { collect } from "../support.js";

test("a tensor past 2 GiB crosses both ways", async () => {
  const { lib } = await join((await serve()).address);
  const size = 2 ** 31 + 4099;
  const places = [0, 2 ** 30 + 1, 2 ** 31 - 1, 2 ** 31, size - 1];
  using x = zeros([size], { dtype: "uint8" });
  for (const [index, place] of places.entries()) x.data[place] = index + 1;
  using kept = await lib.echo(x, kwargs({}, { result: "handle" }));
  x.dispose();
  expect(await lib.evaluate("np.flatnonzero(x).tolist()", kept)).toEqual(places);
  using back = await lib.evaluate("x + 1", kept);
  expect([back.size, back.data[1], ...places.map((place) => back.data[place])]).toEqual([size, 1, 2, 3, 4, 5, 6]);
}, 300_000);

test("a link that falls silent rejects pending calls, and frees both sides", async () => {
  const { address } = await serve();
  const network = await relay(address);
  const [{ lib }, watcher] = [await join(network.address), await join(address)];
  using _kept = await lib.evaluate("tensorspan.zeros(2**21)", kwargs({}, { result: "handle" }));
  using large = zeros([8 * MiB]);
  await collect();
  const { liveBytes } = stats();
  expect((await watcher.py.stats()).liveBytes).toBe(8 * MiB);
  void network.stallAfter(MiB);
  // The promise is 10 seconds. The rest is for a loaded machine.
  await expectRejection(lib.echo(large, kwargs({}, { timeout: 20_000 })), "ERR_WORKER_EXITED", /was lost/);
  await eventually(async () =>
    expect([stats().liveBytes, (await watcher.py.stats()).liveBytes]).toEqual([liveBytes, 0]),
  );
});

test("a call that holds the GIL for longer than that is no lost link, and no dead local worker either", async () => {
  const { lib } = await join((await serve()).address);
  const { py } = await start();
  const hold = "__import__('ctypes').PyDLL(None).sleep(11)";
  expect(await Promise.all([lib.evaluate(hold), py.call("builtins:eval", [hold])])).toEqual([0, 0]);
});
