// test/slow/endings.test.ts has the endings that every kind of worker shares.
import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { eventually, host, isRunning } from "../process/support.js";
import { root } from "../support.js";
import { FIXTURES, model, parentOf } from "./support.js";

const OPEN = `const workers = await T.pool({ size: 2, cwd: ${JSON.stringify(FIXTURES)}, preload: ["./plain.py"], transport: "ring" });
  console.log(JSON.stringify([...workers.pids, await workers.call("os:getppid")]));`;
const pidsIn = (text) => JSON.parse(/^\[.*\]$/m.exec(text)![0]);
const goodbyesIn = (text) => text.match(/goodbye/g)?.length;

test("a script that forgets close() waits for the workers' exit handlers, and leaves no process", async () => {
  const { exitCode, stdout } = await host(OPEN).child;
  expect([exitCode, goodbyesIn(stdout)]).toEqual([0, 2]);
  expect(pidsIn(stdout).filter((pid) => existsSync(`/proc/${pid}`))).toEqual([]);
});

describe("the template and the workers end", { tags: "slow" }, () => {
  test("when Node is killed, even during a call that holds the GIL", async () => {
    const { child, stdout } = host(`${OPEN} await workers.call(JOBS + ":hold_gil");`);
    await stdout.shows("holding");
    child.kill("SIGKILL");
    await eventually(() => expect(pidsIn(stdout.text).filter(isRunning)).toEqual([]));
  });

  test("when Node is killed during the imports", async () => {
    const options = model("import os\nprint(os.getpid())\nsum(range(10**13))");
    const { child, stdout } = host(`await T.pool(${JSON.stringify(options)});`);
    await stdout.shows("\n");
    child.kill("SIGKILL");
    await eventually(() => expect(isRunning(Number(stdout.text))).toBe(false));
  });

  test("when Node exits after the template has died", async () => {
    const { child, stdout } = host(
      `${OPEN} process.on("SIGUSR2", () => process.exit()); setInterval(() => {}, 1000); console.log("set");`,
    );
    await stdout.shows("set");
    const pids = pidsIn(stdout.text);
    process.kill(pids[2], "SIGKILL");
    await eventually(() => expect(parentOf(pids[0])).not.toBe(pids[2]));
    child.kill("SIGUSR2");
    expect(goodbyesIn((await child).stdout)).toBe(2);
    await eventually(() => expect(pids.filter(isRunning)).toEqual([]));
  });

  test.each([
    ["ends", "", ""],
    ["is terminated", "parentPort.postMessage(0); for (;;);", "thread.terminate()"],
  ])("when their worker thread %s, which leaves no zombie and no descriptor", async (_, ending, reaction) => {
    const source = `import * as T from "file://${root}dist/index.js"; import { parentPort } from "node:worker_threads";
      ${OPEN.replace("console.log", "parentPort.postMessage")} ${ending}`;
    const { stdout } = await host(`
      const { existsSync, readdirSync } = await import("node:fs");
      const { Worker } = await import("node:worker_threads");
      const run = async () => {
        let pids;
        const thread = new Worker(new URL(${JSON.stringify(`data:text/javascript,${encodeURIComponent(source)}`)}), { execArgv: [] });
        thread.on("message", (message) => { if (message) pids = JSON.parse(message); else { ${reaction} } });
        await new Promise((resolve) => thread.on("exit", resolve));
        return [pids.filter((pid) => existsSync("/proc/" + pid)).length, readdirSync("/proc/self/fd").length];
      };
      console.log("\\n" + JSON.stringify([await run(), await run()]));`).child;
    const [first, second] = pidsIn(stdout);
    expect([first[0], second, goodbyesIn(stdout)]).toEqual([0, first, 4]);
  });
});
