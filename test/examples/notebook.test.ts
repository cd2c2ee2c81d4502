import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { python, root } from "../support.js";

test("Node changes the notebook's data, refits it and saves its plot", async () => {
  const folder = await mkdtemp(join(tmpdir(), "tensorspan-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const args = ["test/examples/notebook_runner.py", folder, process.execPath, "--import=tsx"];
  const { node, outputs } = JSON.parse((await execa(python, args, { cwd: root })).stdout);

  expect(node).toMatch(/'x' .*\[ 200 \].*'float32'.*'cpu'.*'numpy'/);
  expect((await readFile(join(folder, "fit.png"))).toString("latin1", 0, 4)).toBe("\x89PNG");
  // The text and one figure: the figure that Node asked for does not turn up here too.
  expect(outputs).toHaveLength(2);
  expect(outputs[0].text).toMatch(/^Coefficients: \[3\.0, /);
  expect(outputs[1].data).toHaveProperty("image/png");
});
