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

test("every case of serving the MLP gets right results from each server, and measures its targets", async () => {
  const { stdout } = await execa(process.execPath, ["--import=tsx", "scripts/bench/main.ts", "serve:mlp", "--quick"]);
  expect(stdout).toMatch(/mlp-reload +\| Failed calls of [\d,]+ \(tensorspan, with preload\) +\| at most 0 +\| 0 /);
  expect(stdout).not.toContain("not measured");
}, 600_000);
