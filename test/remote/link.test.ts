// @module-tag slow
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { connect, kwargs, rand, stats, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { signalled } from "../connect/support.js";
import { eventually, failureOf, host, MiB } from "../process/support.js";
import { collect } from "../support.js";
import { join, relay, serve } from "./support.js";

test("a tensor of many chunks keeps its values, and each copy is counted", async () => {
  const { py, lib } = await join((await serve()).address);
  using x = rand([5 * MiB + 3], { seed: 1 });
  (await lib.evaluate("x * 2", x)).dispose();
  const before = [stats().copiedBytes, (await py.stats()).copiedBytes];
  using doubled = await lib.evaluate("x * 2", x);
  // Node takes a snapshot and receives. Python only receives, since its second result is born in the pool.
  expect([stats().copiedBytes - before[0], (await py.stats()).copiedBytes - before[1]]).toEqual([
    2 * x.byteLength,
    x.byteLength,
  ]);
  expect(doubled.data.every((value, index) => value === 2 * x.data[index])).toBe(true);
});

test.each([16, MiB])("a forked child's write to an argument of %i floats stays with the child", async (size) => {
  const { lib } = await join((await serve()).address);
  using x = zeros([size]);
  const source = "(lambda os: (os.waitpid(os.fork() or x.fill(1) or os._exit(0), 0)[1], x.max()))(__import__('os'))";
  expect(await lib.evaluate(source, x)).toEqual([0, 0]);
});

test("a cancel overtakes a tensor that is stuck on its way", async () => {
  const { address } = await serve();
  const network = await relay(address);
  const [{ lib }, watcher] = [await join(network.address), await join(address)];
  const [started, hasStarted] = signalled();
  const stop = new AbortController();
  const spinning = failureOf(lib.spin(started, kwargs({}, { signal: stop.signal })));
  await hasStarted;
  using large = zeros([8 * MiB]);
  const stalled = network.stallAfter(MiB);
  const stuck = failureOf(lib.echo(large));
  await stalled;
  stop.abort("enough");
  expect([await spinning, await watcher.lib.take_log()]).toEqual(["enough", ["Cancelled", "finally"]]);
  expect(await Promise.race([stuck, Promise.resolve("pending")])).toBe("pending");
});

test("a cancelled call's tensors stop moving, either way", async () => {
  const { py, lib } = await join((await serve()).address);
  await collect();
  const { liveBytes } = stats();
  {
    using large = zeros([16 * MiB]);
    const stop = new AbortController();
    const sending = failureOf(lib.echo(large, kwargs({}, { signal: stop.signal })));
    stop.abort("enough");
    expect([await sending, (await py.stats()).copiedBytes]).toEqual(["enough", 0]);
  }
  const { copiedBytes } = stats();
  await eventually(() => expect(stats().liveBytes).toBe(liveBytes));
  const stop = new AbortController();
  const fetching = failureOf(lib.evaluate("np.zeros(2**30, np.uint8)", kwargs({}, { signal: stop.signal })));
  await eventually(() => expect(stats().liveBytes).toBeGreaterThan(liveBytes));
  stop.abort("enough");
  expect([await fetching, await lib.echo(1)]).toEqual(["enough", 1]);
  expect(stats()).toMatchObject({ copiedBytes, liveBytes });
});

test("a killed server rejects pending calls, and then nobody listens", async () => {
  const { address, child } = await serve();
  const { lib } = await join(address);
  await expectRejection(
    lib.sleep(() => child.kill(), 600),
    "ERR_WORKER_EXITED",
    /link to .* was lost/,
  );
  await expectRejection(lib.echo(1), "ERR_WORKER_EXITED");
  await child;
  await expectRejection(connect(address), "ERR_CONNECT", /no server is listening/);
});

const hasIpv6 = networkInterfaces().lo?.some(({ address }) => address === "::1");
const loopbacks = hasIpv6 ? ["127.0.0.1", "[::1]"] : ["127.0.0.1"];

test.each(loopbacks)("a forked child keeps neither the port nor the links on %s", async (at) => {
  const { address, child } = await serve(["--listen", `tcp://${at}:0`]);
  const { py, lib } = await join(address);
  const code = `
import multiprocessing, time
context = multiprocessing.get_context("fork")
started = context.Event()
forked = context.Process(target=lambda: (started.set(), time.sleep(600)))
forked.start()
started.wait()
pid = forked.pid`;
  await py.call("builtins:exec", [code]);
  const pid = await py.get("pid");
  onTestFinished(() => void process.kill(pid, "SIGKILL"));
  expect(await lib.echo(1)).toBe(1);
  child.kill();
  await once(child, "exit");
  const next = await serve(["--listen", address]);
  expect(await (await join(next.address)).lib.echo(2)).toBe(2);
  await expectRejection(lib.echo(1), "ERR_WORKER_EXITED");
});

test("SIGTERM closes the server in order", async () => {
  const { address, child } = await serve();
  const { lib } = await join(address);
  await expectRejection(
    lib.sleep(() => child.kill("SIGTERM"), 600),
    "ERR_WORKER_CLOSED",
    /was closed/,
  );
  expect(await child).toMatchObject({ exitCode: 0, stderr: "" });
});

test("a client that was busy while the server closed still learns why", async () => {
  const { address, child } = await serve();
  const { lib } = await join(address);
  child.kill("SIGTERM");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  await expectRejection(
    lib.sleep(() => {}, 600),
    "ERR_WORKER_CLOSED",
    /was closed/,
  );
});

test("an idle connection lets Node exit, which frees its handles", async () => {
  const { address } = await serve();
  const { child } = host(`
    const py = await T.connect("${address}");
    globalThis.kept = await py.call("tensorspan:zeros", [2 ** 21], { result: "handle" });
    console.log((await py.stats()).liveBytes);`);
  expect(await child).toMatchObject({ exitCode: 0, stdout: `${8 * MiB}`, stderr: "" });
  const { py } = await join(address);
  await eventually(async () => expect((await py.stats()).liveBytes).toBe(0));
});

test("connecting to a server that never answers times out", async () => {
  const network = await relay((await serve()).address);
  void network.stallAfter(0);
  await expectRejection(connect(network.address, { timeout: 100 }), "ERR_TIMEOUT");
});
