import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { pathTo } from "../checkpoint/support.js";
import { python, root } from "../support.js";
import { cli } from "./support.js";

const compilerOptions = {
  strict: true,
  noEmit: true,
  target: "ES2022",
  lib: ["ES2023", "ESNext.Disposable"],
  module: "Preserve",
  types: ["node"],
  typeRoots: [join(root, "node_modules/@types")],
  paths: { tensorspan: [join(root, "dist/index.d.ts")] },
};

/** A folder with these files, outside the checkout, so with none of its packages. */
export function project(name, files, env = {}) {
  const cwd = pathTo(name);
  for (const [file, text] of Object.entries<string>({
    ...files,
    "tsconfig.json": JSON.stringify({ compilerOptions }),
  })) {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), text);
  }
  return {
    cwd,
    types: (...args) => cli(["types", "--python", python, ...args], { cwd, env }),
    read: (file) => readFileSync(join(cwd, file), "utf8"),
    write: (file, text) => writeFileSync(join(cwd, file), text),
    /** Gives the compiler's complaints. */
    compile: async () =>
      (await execa("tsc", ["--project", cwd], { cwd: root, preferLocal: true, reject: false, all: true })).all,
  };
}
