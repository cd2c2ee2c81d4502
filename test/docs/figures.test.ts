import { expect, test } from "vitest";
import { read } from "./markdown.js";

const [headlines] = /^## Speed$[^]+?(?=^## )/m.exec(read("README.md"));
const measured = read("docs/performance.md");
const figuresIn = (text) => text.match(/\d[\d.,]*(×| [nµm]?s\b)/g);

test("each of the README's times and ratios is in docs/performance.md", () => {
  const known = new Set(figuresIn(measured));
  expect(figuresIn(headlines).filter((figure) => !known.has(figure))).toEqual([]);
});

test("the README counts the targets that are missed", () => {
  const verdicts = measured.match(/\| (met|MISSED) +\|$/gm);
  const missed = verdicts.filter((verdict) => verdict.includes("MISSED"));
  expect(headlines).toContain(`misses ${missed.length} of its ${verdicts.length} targets`);
});
