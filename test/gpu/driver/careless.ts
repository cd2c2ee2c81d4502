// client.test.ts runs this test and expects it to fail, through nothing but the hooks of support.ts.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, it } from "vitest";
import { buildDir } from "../support.js";

it("does not notice that its child frees memory early", () => {
  expect(() => execFileSync(join(buildDir, "test_driver_client"), ["early-free"])).not.toThrow();
});
