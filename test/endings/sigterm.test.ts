import { describe, expect, test } from "vitest";
import { eventually, failureOf, gate, host, isRunning, start } from "../process/support.js";
import { root } from "../support.js";
import { expectDrain, treeOf } from "./sigterm-support.js";
import { FOLDER } from "./support.js";

const JOBS = `${FOLDER}sigterm.py`;
const PRELOAD = { preload: ["./sigterm.py"] };

describe("SIGTERM for the whole service", { tags: "slow" }, () => {
  test.each([
    ["a pool", {}, {}],
    ["a pool on ZeroMQ, if Node gets it last", { transport: "zeromq" }, { isNodeLast: true }],
    ["a pool with preload", PRELOAD, {}],
    ["a pool with preload, if Node gets it last", PRELOAD, { isNodeLast: true }],
    ["calls that wait for a forked child", {}, { job: "wait_in_child" }],
    ["a worker that has had a handler", {}, { before: 'await workers.call("./sigterm.py:handle_for_a_while");' }],
  ])("lets Node drain %s", (_, options, how) => expectDrain(options, how));

  test.each(["the main thread", "a worker thread"])(
    "lets the call of a worker that %s spawned finish",
    async (where) => {
      const { path, open } = gate();
      const source = `import * as T from "file://${root}dist/index.js"; const py = await T.spawn({ transport: "ring" });
      console.log(await py.call(${JSON.stringify(`${JOBS}:wait_for`)}, [${JSON.stringify(path)}]));`;
      const url = JSON.stringify(`data:text/javascript,${encodeURIComponent(source)}`);
      const inThread = `new (await import("node:worker_threads")).Worker(new URL(${url}), { execArgv: [] });`;
      const { child, stdout } = host(`
      process.on("SIGTERM", () => setTimeout(() => console.log("draining"), 1000));
      ${where === "the main thread" ? `await import(${url});` : inThread}`);
      await stdout.shows("waiting");
      for (const pid of treeOf(child.pid!)) process.kill(pid, "SIGTERM");
      await stdout.shows("draining");
      open();
      expect(await child).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/finished$/) });
    },
  );

  test.each([{}, PRELOAD])("ends everything when Node has no handler, with %j", async (options) => {
    const { child, stdout } =
      host(`const workers = await T.pool({ size: 2, ...${JSON.stringify({ cwd: FOLDER, ...options })} });
      await workers.call("./sigterm.py:wait_for", ["absent"]);`);
    await stdout.shows("waiting");
    const tree = treeOf(child.pid!);
    for (const pid of tree.toReversed()) process.kill(pid, "SIGTERM");
    expect((await child).signal).toBe("SIGTERM");
    await eventually(() => expect(tree.filter(isRunning)).toEqual([]));
  });

  test("leaves a worker able to terminate its children", async () => {
    const { stdout } = await host(`const py = await T.spawn();
      process.on("SIGTERM", () => {});
      for (const pid of [process.pid, py.pid]) process.kill(pid);
      console.log((await py.call(${JSON.stringify(`${JOBS}:terminate_children`)})).join());`).child;
    expect(stdout).toBe("-15,-15");
  });
});

describe("SIGTERM for one worker", () => {
  test("ends it, and it answers no later call", async () => {
    const { py } = await start();
    process.kill(py.pid);
    expect(await failureOf(py.call("os:getpid"))).toMatchObject({ code: "ERR_WORKER_EXITED", signal: "SIGTERM" });
  });

  test("ends a forked one too, although Node has a handler", { tags: "slow" }, async () => {
    const { stdout } = await host(`process.on("SIGTERM", () => {});
      const workers = await T.pool({ size: 1, preload: ["json"] });
      const kill = () => void process.kill(workers.pids[0]);
      console.log(await workers.call(JOBS + ":call", [kill]).catch((error) => error.signal));`).child;
    expect(stdout).toBe("SIGTERM");
  });

  test("goes to the handler that Python has set", async () => {
    const { py, stdout } = await start();
    expect(await py.call(`${JOBS}:handle`)).toBe(true);
    process.kill(py.pid);
    await stdout.shows("handled");
    expect(await py.call("os:getpid")).toBe(py.pid);
  });
});
