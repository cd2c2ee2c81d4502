import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/environment/paths.js";
import "../gpu/support.js";
import { numpyWheel } from "../pyodide/support.js";
import { blocksOf, isSample, PAGES } from "./markdown.js";
import { runPage } from "./run-page.js";
import { withStandIns } from "./stand-ins.js";

const blocks = PAGES.flatMap(blocksOf);
const toRun = new Set(blocks.filter((block) => isSample(block) && !block.excuse).map(({ page }) => page));

const SETTINGS = {
  "docs/jupyter.md": async () => ({ env: { PYTHONPATH: join(packageRoot, "test/jupyter/fixtures") } }),
  "docs/pyodide.md": async () => ({ env: { SAMPLE_NUMPY_WHEEL: await numpyWheel() } }),
  // test/ray/docs.test.ts runs these, beside its cluster.
  "docs/ray.md": async () => ({ checkOnly: true }),
};

test.concurrent.for([...toRun])("the samples of %s work", async (page, { expect: expectHere }) => {
  expectHere(await runPage(page, await SETTINGS[page]?.())).toBeGreaterThan(0);
});

test("every block names a language that is run, or is known not to be", () => {
  const known = ["ts", "js", "python", "sh", "console", "c", "text", "mermaid"];
  expect(blocks.filter(({ language }) => !known.includes(language))).toEqual([]);
});

test("few samples are excused from running", () => {
  expect(blocks.filter(({ excuse }) => excuse).length).toBeLessThanOrEqual(4);
});

test.each(['connect("tcp://elsewhere:1")', 'connect("mine")', 'ray: { address: "auto" }', 'packages: ["torch"]'])(
  "a sample with %s is refused before it runs",
  (code) => expect(() => withStandIns({ ...blocks[0], code })).toThrow("Add a stand-in"),
);
