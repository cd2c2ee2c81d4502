import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import * as tensorspan from "../../src/index.js";
import { python } from "../support.js";
import { read } from "./markdown.js";

/** The names that start the rows of a section's tables. A row counts only if it has a link. */
function listedUnder(title) {
  const section = read("docs/reference.md")
    .split(/^## /m)
    .find((text) => text.startsWith(`${title}\n`));
  return [...section.matchAll(/^\| \[`(\w+)[^`]*`\]\(/gm)].map(([, name]) => name).toSorted();
}

/** Types included, which do not exist at run time. */
function exportsOf(file): string[] {
  return [...read(file).matchAll(/^export (?:type )?([^;]+?) from "(.+)\.js";/gm)].flatMap(([, names, from]) => {
    if (names === "*") return exportsOf(join(dirname(file), `${from}.ts`));
    return [...names.matchAll(/(\w+)\s*(?=[,}]|$)/g)].map(([, name]) => name);
  });
}

test("lists what TypeScript exports", () => {
  const exported = exportsOf("src/index.ts");
  expect(exported).toEqual(expect.arrayContaining(Object.keys(tensorspan)));
  expect(listedUnder("TypeScript")).toEqual(exported.toSorted());
});

test("lists what Python exports", async () => {
  const { stdout } = await execa(python, ["-c", "import tensorspan; print(*sorted(tensorspan.__all__))"]);
  expect(listedUnder("Python")).toEqual(stdout.split(" "));
});

test("lists every error code", () => {
  const [union] = /type ErrorCode =[^;]+/.exec(read("src/errors.ts"));
  expect(listedUnder("Error codes")).toEqual(union.match(/ERR_\w+/g).toSorted());
});
