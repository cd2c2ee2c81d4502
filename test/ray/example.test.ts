import { execa } from "execa";
import { expect, test } from "vitest";
import { address } from "./support.js";

test("the example recovers its weights, and exits", async () => {
  const { stdout } = await execa(process.execPath, ["--import=tsx", "examples/ray/main.ts", address]);
  const [, error] = /Fitted 64 weights to 160000 rows on 2 workers. Largest error: (\S+)/.exec(stdout);
  // One shard alone would miss by about 0.017.
  expect(Number(error)).toBeLessThan(0.01);
});
