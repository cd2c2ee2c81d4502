import { expect, test } from "vitest";
import { expectOutputOfOracle } from "./support.js";

test("predicts the labels and the probabilities that plain Python does", async () => {
  const [predicted] = await expectOutputOfOracle("iris", 0);
  expect(new Set(predicted.split(" ").slice(1))).toEqual(new Set(["setosa", "versicolor", "virginica"]));
});
