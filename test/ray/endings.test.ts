import { expect, test } from "vitest";
import { FOLDER, script, testClosing, testDeaths, testOrderlyEnds, testTimeouts } from "../endings/support.js";
import { eventually, host, isRunning } from "../process/support.js";
import { address } from "./support.js";

const START = `T.pool({ size: 1, cwd, stdout: "ignore", ray: { address: "${address}" }, ...options })`;

testDeaths(START, ["segfault", "os._exit"]);
testClosing(START);
testTimeouts(START);
testOrderlyEnds(START, ["write_in_thread", "write_at_exit", "write_in_executor"], { forwardsOutput: false });

test("an idle actor ends at once, however long it may take", async () => {
  expect((await script(START, "await start({ gracePeriod: Infinity });")).stderr).not.toContain("tensorspan:");
});

test("an actor ends when Node is killed", async () => {
  const { child } = host(`
    const py = await T.pool({ size: 1, cwd: "${FOLDER}", ray: { address: "${address}" } });
    await py.call("./endings.py:write_in_thread", ["/dev/null", 600]);
    console.log(py.pids[0]);
    process.kill(process.pid, "SIGKILL");`);
  const pid = Number((await child).stdout);
  expect(pid).toBeGreaterThan(1);
  await eventually(() => expect(isRunning(pid)).toBe(false), 60_000);
});
