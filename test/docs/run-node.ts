// Compiles a page's TypeScript and JavaScript against dist/, as a user's program would be, and runs it.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { packageRoot } from "../../src/environment/paths.js";
import * as tensorspan from "../../src/index.js";
import type { Block } from "./markdown.js";

const COMPILER_OPTIONS = {
  target: "ES2022",
  lib: ["ES2023", "ESNext.Disposable"],
  types: ["node"],
  module: "NodeNext",
  moduleDetection: "force",
  strict: true,
  noUncheckedIndexedAccess: true,
  skipLibCheck: true,
};

/** Starts the code at the line that it has in the page, so that errors point there. */
function toModule({ code, line, language }: Block) {
  const used = Object.keys(tensorspan).filter((name) => new RegExp(`\\b${name}\\b`).test(code));
  // A sample that shows its imports must show them all.
  const imports = code.includes('from "tensorspan"') ? "" : `import { ${used.join()} } from "tensorspan";`;
  const body = code
    .replace(/^(.+); +\/\/ => (.+)$/gm, "assert.deepEqual($1, $2);")
    .replace(/^(.+;) +\/\/ error: .+$/gm, "// @ts-expect-error\nawait assert.rejects(async () => { $1 });");
  const header = `${language === "js" ? "// @ts-nocheck\n" : "\n"}import assert from "node:assert/strict"; ${imports}`;
  return header + "\n".repeat(line - 2) + body;
}

/** Makes what given.ts exports global, so that a sample may also declare one of those names itself. */
function globalsModule(folder) {
  const path = join(folder, "given.ts");
  if (!existsSync(path)) return "";
  const exports = readFileSync(path, "utf8").match(/^export (\{.+\}|(const|async function\*?) \w+)/gm) ?? [];
  const names = exports.flatMap((text) => text.match(/\w+(?=,| \}|$)/g));
  return `import * as given from "./given.js";
    declare global { ${names.map((name) => `const ${name}: typeof given.${name};`).join("\n")} }
    Object.assign(globalThis, given);`;
}

export async function compile(blocks: Block[], folder) {
  const main = blocks.map(({ line }) => `await import("./line-${line}.js");`);
  for (const block of blocks) writeFileSync(join(folder, `line-${block.line}.ts`), toModule(block));
  writeFileSync(join(folder, "main.ts"), [globalsModule(folder), ...main].join("\n"));
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions: COMPILER_OPTIONS }));
  await execa(join(packageRoot, "node_modules/.bin/tsc"), { cwd: folder });
}

export async function runNode(options) {
  await execa(process.execPath, ["main.js"], options);
}
