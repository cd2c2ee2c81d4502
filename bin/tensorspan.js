#!/usr/bin/env node
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const root = new URL("..", import.meta.url);

// An install from git has no dist/ when npm was told to run no scripts.
const isCompiled = () => existsSync(new URL("dist/index.js", root));
if (!isCompiled() && process.argv[2] === "setup") compile();
if (isCompiled()) {
  await import(new URL("dist/modules/cli/main.js", root).href);
} else {
  console.error("tensorspan: the package's TypeScript is not compiled. Run `npx tensorspan setup`.");
  process.exitCode = 1;
}

function compile() {
  const { devDependencies } = JSON.parse(readFileSync(new URL("package.json", root), "utf8"));
  const tools = ["typescript", "rollup"].map((name) => `${name}@${devDependencies[name]}`);
  console.error(`tensorspan: compiling the package with ${tools.join(" and ")}`);
  const npmExec = ["exec", "--yes", ...tools.flatMap((tool) => ["--package", tool]), "--"];
  for (const command of [
    ["tsc", "--project", "tsconfig.build.json", "--noCheck", "--types", ""],
    ["tsc", "--project", "tsconfig.modules.json", "--types", ""],
    ["rollup", "--config", "--silent"],
  ]) {
    spawnSync("npm", [...npmExec, ...command], { cwd: root, stdio: ["ignore", 2, 2] });
  }
}
