import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "../../src/environment/paths.js";
import { PAGES, proseOf } from "./markdown.js";

/** As GitHub makes them. */
function anchorsOf(page) {
  const headings = [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, title]) => title.toLowerCase());
  return headings.map((title) => title.replace(/[^\p{L}\p{N} _-]/gu, "").replaceAll(" ", "-"));
}

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, path, anchor]) => {
    return { file: path ? join(dirname(page), path) : page, anchor };
  });
}

test.each([...PAGES, "CONTRIBUTING.md", "protocol/README.md"])("every link in %s leads somewhere", (page) => {
  const isBroken = ({ file, anchor }) =>
    !existsSync(join(packageRoot, file)) || (anchor && !anchorsOf(file).includes(anchor));
  expect(linksOf(page).filter(isBroken)).toEqual([]);
});

test("the README lists every page of the manual", () => {
  const listed = new Set(["README.md", "docs/formats.md"].flatMap(linksOf).map(({ file }) => file));
  expect(PAGES.filter((page) => page !== "README.md" && !listed.has(page))).toEqual([]);
});
