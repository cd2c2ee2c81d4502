import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { connect, dispose, ones, stats, WorkerExitedError, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually, failureOf, host, resources } from "../process/support.js";
import { collect, root } from "../support.js";
import { join, signalled, startServer, useServer } from "./support.js";

const server = useServer();
const SIZE = 1 << 16;

function extremes(t) {
  return [Math.min(...t.data), Math.max(...t.data)];
}

/** Overwrites whatever this process's pool thinks free. */
function churn() {
  dispose(Array.from({ length: 8 }, () => zeros([SIZE])));
}

function client(name, source) {
  return host(
    `const py = await T.connect(${JSON.stringify(name)}); const main = await py.import("__main__"); ${source}`,
  );
}

test("keeps both sides' memory after a disconnect for as long as it is used, and then frees it", async () => {
  const watcher = await join(server);
  const [blocks, { liveBytes }] = [await watcher.main.live_blocks(), stats()];
  const { py, main } = await join(server);
  const theirs = await main.filled(5);
  const ours = ones([SIZE]);
  await py.setitem(main.kept, "ours", ours);
  ours.dispose();
  // This one is lent, and never handed out.
  const unread = failureOf(py.call("__main__:filled", [6]));
  await py.close();
  expect((await unread).code).toBe("ERR_WORKER_CLOSED");
  await eventually(async () => expect(await watcher.main.live_blocks()).toBe(blocks + 2));
  await eventually(() => expect(stats().liveBytes).toBe(liveBytes + 8 * SIZE));
  await watcher.main.churn();
  churn();
  expect(extremes(theirs)).toEqual([5, 5]);
  expect(await watcher.main.extremes("ours")).toEqual([1, 1]);
  theirs.dispose();
  await watcher.main.kept.clear();
  // The test has read `data`, which holds its memory until it is collected.
  await collect();
  await eventually(async () => expect(await watcher.main.live_blocks()).toBe(blocks));
  await eventually(() => expect(stats().liveBytes).toBe(liveBytes));
});

test("leaks no thread, descriptor or block over many connections", async () => {
  const { main } = await join(server);
  const round = async () => {
    await using py = await connect(server.name);
    using x = ones([4]);
    using _ = await py.call("numpy:negative", [x]);
    await py.call("__main__:count", [1]);
    await py.call("asyncio:sleep", [0]);
  };
  await round();
  const usage = async () => [
    ...Object.values(resources(server.child.pid)),
    ...Object.values(resources(process.pid)),
    await main.live_blocks(),
    stats().liveBytes,
  ];
  const before = await usage();
  for (let i = 0; i < 40; i++) await round();
  await eventually(async () => expect((await usage()).filter((figure, i) => figure > before[i])).toEqual([]));
});

test.each([
  ["mid-call", `await main.spin(() => void setTimeout(() => console.log("now"), 20));`],
  ["mid-callback", `await main.spin(() => { console.log("now"); return new Promise(() => {}); });`],
])("frees what a client held when it is killed %s, and keeps what it gave", async (_, wait) => {
  const { main } = await join(server);
  await main.log.clear();
  const blocks = await main.live_blocks();
  const { child, stdout } = client(
    server.name,
    `await py.setitem(main.kept, "given", T.ones([${SIZE}]));
     const held = [await main.filled(1), await main.count(5), main.later("orphan", 600)];
     await py.call("builtins:next", [held[1]]);
     ${wait}`,
  );
  await stdout.shows("now");
  child.kill("SIGKILL");
  await eventually(async () =>
    expect((await main.log).toSorted()).toEqual(["count ended", "later orphan ended", "spin ended"]),
  );
  expect(await main.extremes("given")).toEqual([1, 1]);
  await main.kept.clear();
  await eventually(async () => expect(await main.live_blocks()).toBeLessThanOrEqual(blocks));
});

test("serves others while a client does not read its large result", async () => {
  const { stdout } = client(
    server.name,
    `void py.call("builtins:eval", ["note('large') or 'x' * 5_000_000"]); console.log("now");
     Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`,
  );
  await stdout.shows("now");
  const { main } = await join(server);
  await eventually(async () => expect(await main.log).toContain("large"));
});

test("lets Node exit with an idle connection, and does not reuse what that Node passed to another server", async ({
  skip,
}) => {
  const other = await startServer();
  const { child } = client(
    server.name,
    `const other = await T.connect(${JSON.stringify(other.name)});
     await other.setitem((await other.import("__main__")).kept, "moved", await main.filled(3));
     const generator = await main.count(2);
     await main.log.clear();
     await py.call("builtins:next", [generator]);`,
  );
  expect(await child).toMatchObject({ exitCode: 0, stderr: "" });
  const [a, b] = await Promise.all([join(server), join(other)]);
  await eventually(async () => expect(await a.main.log).toContain("count ended"));
  await a.main.churn();
  expect(await b.main.extremes("moved")).toEqual([3, 3]);
  skip(!features.rangeLocks, "Only range locks tell when the last receiver has let go.");
  const blocks = await a.main.live_blocks();
  other.child.kill();
  await eventually(async () => expect(await a.main.live_blocks()).toBeLessThan(blocks));
});

test("keeps what a worker thread gave once that thread is terminated", async () => {
  const source = `import(${JSON.stringify(`${root}dist/index.js`)}).then(async (T) => {
    const py = await T.connect(${JSON.stringify(server.name)});
    await py.setitem((await py.import("__main__")).kept, "thread's", T.ones([${SIZE}]));
    require("node:worker_threads").parentPort.postMessage(0);
    await py.call("asyncio:sleep", [600]);
  })`;
  const thread = new Worker(source, { eval: true, execArgv: [] });
  await new Promise((resolve, reject) => thread.on("message", resolve).on("error", reject));
  await thread.terminate();
  churn();
  expect(await (await join(server)).main.extremes("thread's")).toEqual([1, 1]);
});

test("rejects pending calls and frees the name when the server is killed, though a fork of it lives", async () => {
  const doomed = await startServer();
  const { py, main } = await join(doomed);
  using received = await main.filled(4);
  const forked = await main.fork_sleeper();
  onTestFinished(() => void process.kill(forked, "SIGKILL"));
  const pending = main.apply(() => {
    doomed.child.kill();
    return new Promise(() => {});
  });
  const error = await expectRejection(pending, "ERR_WORKER_EXITED", /ended while serving .* did not finish/);
  expect(error).toBeInstanceOf(WorkerExitedError);
  await expectRejection(py.call("os:getpid"), "ERR_WORKER_EXITED", /cannot run/);
  expect(extremes(received)).toEqual([4, 4]);
  await eventually(() => expectRejection(connect(doomed.name), "ERR_CONNECT", /No Python process/));
});

test("answers the call that closes the server or ends the program, and cancels one that goes on", async () => {
  const closing = await startServer();
  const first = await join(closing);
  using received = await first.main.filled(8);
  expect(await first.main.serve_again()).toBe("answered");
  await expectRejection(first.py.call("os:getpid"), "ERR_WORKER_CLOSED", /was closed/);

  const second = await join(closing);
  await second.main.churn();
  expect(extremes(received)).toEqual([8, 8]);
  const [started, hasStarted] = signalled();
  const spinning = failureOf(second.main.spin(started));
  await hasStarted;
  closing.child.stdin.end();
  expect((await spinning).code).toBe("ERR_WORKER_EXITED");
  expect(await closing.child).toMatchObject({ exitCode: 0, stdout: "serving", stderr: "" });
});
