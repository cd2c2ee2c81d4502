// The quick cases. test/slow/endings.test.ts has every ending on every kind of worker.
import { expect, test } from "vitest";
import { resultFile, script, SLOW, testDeaths } from "./support.js";

const START = "T.spawn(options)";

testDeaths(START, ["segfault"]);

test("a thread may finish its file after Node has run out of work, and what it prints arrives", async () => {
  const file = resultFile();
  const { stdout, stderr } = await script(
    START,
    `await call(await start(), "write_in_thread", [${file.path}, ${SLOW}]);`,
  );
  expect([file.read(), stdout.length, stderr]).toEqual(["whole", 200_000, "written"]);
});

test("an idle worker ends at once, however long it may take", async () => {
  const { stderr } = await script(START, "await start({ gracePeriod: Infinity });");
  expect(stderr).toBe("");
});

test("Node's exit names the call and the thread that it cuts short, even with stderr ignored", async () => {
  const { stderr } = await script(
    START,
    `const stdout = new (await import("node:stream")).Writable({ write: () => process.exit() });
    const py = await start({ gracePeriod: 0, stdout, stderr: "ignore" });
    await call(py, "write_in_thread", [${resultFile().path}, 600]);
    await call(py, "stay_busy", [600, "busy"]);`,
  );
  expect(stderr).toMatch(
    /^tensorspan: Python worker \d+ had not ended after 1000 ms .* the running call \(stay_busy in .*endings.py\), the thread 'writer', any exit handlers\.$/,
  );
});
