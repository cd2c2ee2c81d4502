import { expect, test } from "vitest";
import { spawn } from "../../src/index.js";
import { python } from "../support.js";
import { expectOutputOfOracle } from "./support.js";

// The first run downloads the model.
test("has the predictions and the losses of plain Python, and learns the review that it got wrong", async () => {
  // The two softmaxes round differently.
  const lines = await expectOutputOfOracle("sentiment", 1e-5);
  expect(lines.filter((line) => line.startsWith("Step"))).toHaveLength(4);
  const verdicts = lines.filter((line) => line.includes("soundtrack")).map((line) => line.split(" ")[0]);
  expect(verdicts).toEqual(["NEGATIVE", "POSITIVE"]);
}, 600_000);

test("a pipeline of transformers streams a JavaScript generator", async () => {
  await using py = await spawn({ python });
  const model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
  using classify = await py.call("transformers:pipeline", ["sentiment-analysis", model]);
  async function* reviews() {
    yield* ["Wonderful.", "Dreadful."];
  }
  const labels: string[] = [];
  for await (const { label } of await classify(reviews())) labels.push(label);
  expect(labels).toEqual(["POSITIVE", "NEGATIVE"]);
}, 600_000);
