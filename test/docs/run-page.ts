// Runs a page's samples in a project of their own: Python, then the shell, then TypeScript and JavaScript.
// pages/NAME.py and pages/NAME.ts give what the samples of docs/NAME.md assume. CONTRIBUTING.md has the conventions.
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { packageRoot } from "../../src/environment/paths.js";
import { python } from "../support.js";
import { blocksOf, isSample } from "./markdown.js";
import { compile, runNode } from "./run-node.js";
import { UNIQUE, withStandIns } from "./stand-ins.js";

const here = join(packageRoot, "test/docs");

function makeProject(page) {
  const folder = mkdtempSync(join(tmpdir(), "tensorspan-docs-"));
  cpSync(join(here, "project"), folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  mkdirSync(join(folder, "node_modules/.bin"), { recursive: true });
  symlinkSync(packageRoot, join(folder, "node_modules/tensorspan"));
  for (const scope of ["node_modules/@types", "node_modules/@opentelemetry"]) {
    symlinkSync(join(packageRoot, scope), join(folder, scope));
  }
  symlinkSync(join(packageRoot, "bin/tensorspan.js"), join(folder, "node_modules/.bin/tensorspan"));
  for (const extension of [".py", ".ts"]) {
    const given = join(here, "pages", page.replace(/^docs\//, "").replace(/\.md$/, extension));
    if (existsSync(given)) cpSync(given, join(folder, `given${extension}`));
  }
  return folder;
}

/** Resolves with the first match in what a process prints, and rejects if it ends first. */
function printed(child, pattern: RegExp) {
  return new Promise<RegExpExecArray>((resolve, reject) => {
    let output = "";
    child.stdout.on("data", (chunk) => {
      const match = pattern.exec((output += chunk));
      if (match) resolve(match);
    });
    child.then(() => reject(new Error(`It ended after printing: ${output}`)), reject);
  });
}

/** With `checkOnly`, TypeScript is compiled and not run. */
export async function runPage(page: string, { env = {}, checkOnly = false } = {}) {
  const samples = blocksOf(page).filter((block) => isSample(block) && !block.excuse);
  const written = (...languages) => samples.filter(({ language }) => languages.includes(language)).map(withStandIns);
  const cwd = makeProject(page);
  const options = {
    cwd,
    timeout: 540_000,
    env: {
      PATH: [join(cwd, "node_modules/.bin"), dirname(python), process.env.PATH].join(":"),
      TENSORSPAN_PYTHON: python,
      SAMPLE_UNIQUE: UNIQUE,
      NO_COLOR: "1",
      COLUMNS: undefined,
      // npx must not look elsewhere for a command that the project lacks.
      npm_config_offline: "true",
      SAMPLE_SERVER: undefined,
      ...env,
    },
  };
  const stops = [];
  try {
    const programs = written("python");
    for (const { code } of programs) {
      const [, file] = /^# (\w+\.py)\n/.exec(code) ?? [];
      if (file) writeFileSync(join(cwd, file), code);
    }
    if (programs.length > 0 || existsSync(join(cwd, "given.py"))) {
      const program = execa(python, [join(here, "run_python.py"), JSON.stringify(programs)], options);
      stops.push(() => (program.stdin.end(), program));
      await printed(program, /The samples have run/);
    }

    for (const { code, language, line } of written("sh", "console")) {
      if (language === "console") {
        const [, command, output] = /^\$ (.+)\n([^]*)\n$/.exec(code);
        const { all } = await execa("sh", ["-c", command], { ...options, all: true, reject: false });
        expect(all, `${page}:${line}`).toBe(output);
      } else if (code.includes("tensorspan serve")) {
        const server = execa("sh", ["-ec", code.replace(/^.*tensorspan serve/m, "exec $&")], options);
        stops.push(() => (server.kill(), server));
        options.env.SAMPLE_SERVER = (await printed(server, /Listening on (\S+)\n/))[1];
      } else {
        await execa("sh", ["-ec", code], options);
      }
    }

    const scripts = written("ts", "js");
    if (scripts.length > 0) {
      await compile(scripts, cwd);
      if (!checkOnly) await runNode(options);
    }
  } finally {
    await Promise.allSettled(stops.map((stop) => stop()));
    rmSync(cwd, { recursive: true });
  }
  return samples.length;
}
