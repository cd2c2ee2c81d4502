import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { findPython } from "../harness/packages.js";
import { startScript } from "../harness/script.js";
import type { Trial } from "../harness/types.js";

export default async function trial(elements: number): Promise<Trial<number>> {
  const script = fileURLToPath(new URL("driver.py", import.meta.url));
  const driver = startScript(await findPython(), script, [String(elements)]);
  return {
    call: async () => Number(await driver.ask("check")),
    check: (sum) => assert.equal(sum, 2 * (elements || 1)),
    sample: async (seconds) => JSON.parse(await driver.ask(String(seconds))),
    close: () => driver.close(),
  };
}
