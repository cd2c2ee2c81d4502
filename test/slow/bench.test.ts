import { execa } from "execa";
import { expect, test } from "vitest";

test("the benchmark command runs a case that is chosen by name", async () => {
  const { stdout } = await execa(process.execPath, ["--import=tsx", "scripts/bench/main.ts", "bridge:size", "--quick"]);
  expect(stdout).toMatch(/size +\| Copies +\| at most 0 +\| 0 +\| +\| met/);
});

test("every case of ordinary calls gets right results from tensorspan and the pipe, and measures its targets", async () => {
  const options = ["--quick", "--only", "tensorspan", "JSON pipe", "an empty program"];
  const { stdout } = await execa(process.execPath, ["--import=tsx", "scripts/bench/main.ts", "calls", ...options]);
  expect(stdout).toMatch(/records +\| Time, to the JSON pipe's +\| at most 0.333× +\| [\d.]+×/);
  expect(stdout).not.toContain("not measured");
}, 300_000);
