import { execa } from "execa";
import { expect, test } from "vitest";

test("the benchmark command runs a case that is chosen by name", async () => {
  const { stdout } = await execa(process.execPath, ["--import=tsx", "scripts/bench/main.ts", "bridge:size", "--quick"]);
  expect(stdout).toMatch(/size +\| Copies +\| at most 0 +\| 0 +\| +\| met/);
});
