import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pool, spawn } from "../../src/index.js";
import { temporaryFolder } from "../process/support.js";
import { python } from "../support.js";

test.each([
  ["worker", () => spawn({ python })],
  ["pool", () => pool({ python, size: 2 })],
])("after `await using`, a file of a %s has what was written", async (_, start) => {
  await using py = await start();
  const path = join(temporaryFolder(), "out.txt");
  {
    await using file = await py.call("builtins:open", [path, "w"]);
    await file.write("text");
    // The worker is busy when the release is sent.
    void py.eval`${file.closed} or __import__("time").sleep(0.05)`;
  }
  expect(readFileSync(path, "utf8")).toBe("text");
});
