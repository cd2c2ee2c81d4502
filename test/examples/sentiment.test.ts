import { expect, test } from "vitest";
import { expectOutputOfOracle } from "./support.js";

// The first run downloads the model.
test("has the predictions and the losses of plain Python, and learns the review that it got wrong", async () => {
  // The two softmaxes round differently.
  const lines = await expectOutputOfOracle("sentiment", 1e-5);
  expect(lines.filter((line) => line.startsWith("Step"))).toHaveLength(4);
  const verdicts = lines.filter((line) => line.includes("soundtrack")).map((line) => line.split(" ")[0]);
  expect(verdicts).toEqual(["NEGATIVE", "POSITIVE"]);
}, 600_000);
