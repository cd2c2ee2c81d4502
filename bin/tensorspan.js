#!/usr/bin/env node
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const root = new URL("..", import.meta.url);
const main = new URL("dist/cli/main.js", root);

// An install from git has no dist/ when npm was told to run no scripts.
if (!existsSync(main) && process.argv[2] === "setup") compile();
if (existsSync(main)) {
  await import(main.href);
} else {
  console.error("tensorspan: the package's TypeScript is not compiled. Run `npx tensorspan setup`.");
  process.exitCode = 1;
}

function compile() {
  const { devDependencies } = JSON.parse(readFileSync(new URL("package.json", root), "utf8"));
  const compiler = `typescript@${devDependencies.typescript}`;
  console.error(`tensorspan: compiling the package with ${compiler}`);
  const project = fileURLToPath(new URL("tsconfig.build.json", root));
  const tsc = ["tsc", "--project", project, "--noCheck", "--types", ""];
  spawnSync("npm", ["exec", "--yes", "--package", compiler, "--", ...tsc], { stdio: ["ignore", 2, 2] });
}
