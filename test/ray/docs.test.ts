import { expect, test } from "vitest";
import { runPage } from "../docs/run-page.js";
import "./support.js";

test("the samples of docs/ray.md work", async () => {
  expect(await runPage("docs/ray.md")).toBeGreaterThan(0);
});
