// Compares the public interfaces with the reports in interface/, or with --write rewrites those. Needs dist/.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { execa } from "execa";
import { Exit } from "../../src/cli/exit.js";
import { program } from "../../src/cli/program.js";
import { tool } from "../tools.js";

const reports = {
  "typescript.txt": await typescript(),
  "python.txt": (await execa(".venv/bin/python", ["scripts/interface/python.py"])).stdout,
  "c.txt": readdirSync("native/include").toSorted().map(header).join("\n\n"),
  "command.txt": [...flags(program), ...Object.entries(Exit).map(([name, code]) => `exit ${code}: ${name}`)].join("\n"),
};

for (const [name, report] of Object.entries(reports)) {
  const path = join("interface", name);
  const input = `${report}\n`;
  if (process.argv.includes("--write")) {
    mkdirSync("interface", { recursive: true });
    writeFileSync(path, input);
  } else if ((await execa("diff", ["-u", path, "-"], { input, stdout: "inherit", reject: false })).failed) {
    console.error(`${path} is out of date. If no user's code can break by this change, run \`npm run interface\`.`);
    process.exitCode = 1;
  }
}

/** The exports, and the unexported types that they are made of. */
async function typescript(): Promise<string> {
  mkdirSync("build", { recursive: true });
  // API Extractor looks for package.json above its configuration.
  const folder = mkdtempSync(resolve("build/interface-"));
  const silent = { default: { logLevel: "none" } };
  const config = {
    projectFolder: resolve("."),
    mainEntryPointFilePath: resolve("dist/index.d.ts"),
    newlineKind: "lf",
    compiler: { tsconfigFilePath: resolve("tsconfig.build.json") },
    apiReport: { enabled: true, reportFolder: folder, reportTempFolder: folder, includeForgottenExports: true },
    docModel: { enabled: false },
    dtsRollup: { enabled: false },
    tsdocMetadata: { enabled: false },
    messages: { extractorMessageReporting: silent, tsdocMessageReporting: silent },
  };
  try {
    writeFileSync(join(folder, "config.json"), JSON.stringify(config));
    await execa`${tool("api-extractor")} run --local --config ${join(folder, "config.json")}`;
    const code = readFileSync(join(folder, "tensorspan.api.md"), "utf8").replace(/^[^]*?```ts\n([^]*)```\s*$/, "$1");
    return withoutBlankLines(code.replaceAll(/^\s*\/\/.*$/gm, "").replaceAll(/ \| (?="ERR_)/g, "\n    | "));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function header(name: string): string {
  const code = readFileSync(join("native/include", name), "utf8").replaceAll(/ *\/\*[^]*?\*\//g, "");
  return `// ${name}\n${withoutBlankLines(code)}`;
}

function flags(command: Command, above = ""): string[] {
  const name = above + command.name();
  const options = command.options.map(({ flags, argChoices, defaultValue }) => {
    const choices = argChoices ? ` (${argChoices.join(", ")})` : "";
    return `  ${flags}${choices}${defaultValue === undefined ? "" : ` = ${JSON.stringify(defaultValue)}`}`;
  });
  return [`${name} ${command.usage()}`, ...options, ...command.commands.flatMap((inner) => flags(inner, `${name} `))];
}

function withoutBlankLines(text: string): string {
  return text.replaceAll(/\n\s*\n/g, "\n").trim();
}
