// A test runner's own timers keep Node alive, so each of these cases runs as a script in a Node of its own.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { host, temporaryFolder } from "../process/support.js";

export const FOLDER = fileURLToPath(new URL(".", import.meta.url));
export const PRELUDE = `
  const cwd = ${JSON.stringify(FOLDER)};
  const call = (py, name, args = [], options) => py.call(cwd + "endings.py:" + name, args, options);
  const outcome = (promise) => promise.then(() => "resolved", (error) => error.code);
  const drain = async (steps) => { for await (const _ of await steps); };`;
/** Longer than the second that a worker gets when Node is killed. */
export const SLOW = 1.5;

/** Runs `body` with `start(options)`, and expects Node to exit by itself. `start` is an expression in `options`. */
export async function script(start, body, exitCode = 0) {
  const { child } = host(`${PRELUDE} const start = (options) => ${start};\n${body}`);
  const result = await child;
  if (result.exitCode !== exitCode)
    expect.fail(`Node exited with ${result.exitCode}, not ${exitCode}: ${result.stderr}`);
  return result;
}

export function resultFile() {
  const path = join(temporaryFolder(), "result");
  return { path: JSON.stringify(path), read: () => readFileSync(path, "utf8") };
}

export function testDeaths(start, deaths) {
  test.each(deaths)("a death by %s rejects a call and a step, and close() then resolves", async (how) => {
    const { stdout } = await script(
      start,
      `const first = await start();
      console.log(await outcome(call(first, "die", ["${how}"])));
      await first.close();
      const second = await start();
      console.log(await outcome(drain(call(second, "steps", ["die", "${how}"]))));`,
    );
    expect(stdout).toBe("ERR_WORKER_EXITED\nERR_WORKER_EXITED");
  });
}

export function testClosing(start) {
  test("close() rejects a pending call and a step, and resolves", async () => {
    const { stdout } = await script(
      start,
      `const py = await start();
      const steps = (await call(py, "steps", ["stay_busy"]))[Symbol.asyncIterator]();
      await steps.next();
      const pending = [py.call("time:sleep", [2]), steps.next()].map(outcome);
      await py.close(...(py.size ? [{ timeout: 0 }] : []));
      console.log((await Promise.all(pending)).join());`,
    );
    expect(stdout).toBe("ERR_WORKER_CLOSED,ERR_WORKER_CLOSED");
  });
}

export function testTimeouts(start) {
  test("a call and a step that outlast their timeouts reject, and do not keep Node alive", async () => {
    const { stdout } = await script(
      start,
      `const [first, second] = await Promise.all([start(), start()]);
      await Promise.all([first, second].map((py) => call(py, "stay_busy", [0])));
      const limit = { timeout: 500 };
      const pending = [call(first, "stay_busy", [], limit), drain(call(second, "steps", ["stay_busy"], limit))];
      console.log((await Promise.all(pending.map(outcome))).join());`,
    );
    expect(stdout).toBe("ERR_TIMEOUT,ERR_TIMEOUT");
  });
}

/** `jobs` are those of endings.py that write a file slowly. */
export function testOrderlyEnds(start, jobs, { forwardsOutput = true } = {}) {
  const endings = [
    ["has nothing left to do", "", 0],
    ["calls process.exit()", "process.exit(5)", 5],
    ["has an uncaught error", `throw new Error("oops")`, 1],
    ["closes the worker", "await py.close()", 0],
  ];
  const cases = endings.map(([name, ...rest], index) => [name, jobs[index % jobs.length], ...rest]);
  test.each(cases)("a script that %s waits for %s", async (_, job, ending, exitCode) => {
    const file = resultFile();
    const body = `const py = await start(); await call(py, "${job}", [${file.path}, ${SLOW}]); ${ending}`;
    const { stdout, stderr } = await script(start, body, exitCode);
    expect(file.read()).toBe("whole");
    expect(stderr).not.toContain("tensorspan:");
    if (forwardsOutput) expect([stdout.length, stderr]).toEqual([200_000, expect.stringContaining("written")]);
  });

  test.each([
    ["process.exit()", jobs[0]],
    ["await py.close()", "write_at_exit"],
  ])("%s names %s when that outlasts gracePeriod", async (ending, job) => {
    const body = `const py = await start({ gracePeriod: 1000 });
      await call(py, "${job}", [${resultFile().path}, 600]); ${ending}`;
    const notices = (await script(start, body)).stderr.match(/^tensorspan: .* after 1000 ms .*Cut short: .*/gm);
    expect(notices).toEqual([
      expect.stringContaining(job === "write_at_exit" ? "an exit handler" : "the thread 'writer'"),
    ]);
  });

  test("a file that was left open is flushed when Node ends", async () => {
    const file = resultFile();
    await script(start, `await call(await start(), "leave_open", [${file.path}]);`);
    expect(file.read()).toBe("whole");
  });
}
