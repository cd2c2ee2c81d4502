// `npm run lint` and `npm run format`, for all three languages.
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Command } from "../src/setup/command.js";
import { compile } from "./build.js";
import { context, runAll, tsx } from "./commands.js";
import { ensureVenv } from "./venv.js";

export const interfaceReport: Command = [...tsx, "scripts/interface/report.ts"];
const TYPED_MODULES = ["examples/digits/jobs.py", "examples/embeddings/encoder.py", "examples/embeddings/writer.py"];

/** The examples are checked against dist/, as a user's program would be. */
export async function lint(): Promise<void> {
  await ensureVenv(context);
  await compile();
  await runAll(
    [process.execPath, "bin/tensorspan.js", "types", "--check", ...TYPED_MODULES],
    interfaceReport,
    ["tsc", "--project", "tsconfig.json"],
    ["oxlint", "--type-aware", "--deny-warnings"],
    ["oxfmt", "--check"],
    [...tsx, "scripts/imports.ts"],
    [...tsx, "scripts/system-headers.ts"],
    [...tsx, "scripts/protocol.ts", "--check"],
    [".venv/bin/ruff", "check"],
    [".venv/bin/ruff", "format", "--check"],
    [".venv/bin/mypy"],
    ...(await computeBenchmarks()).map((folder): Command => [".venv/bin/mypy", folder]),
    [".venv/bin/clang-format", "--dry-run", "--Werror", ...(await nativeSources())],
  );
}

export async function format(): Promise<void> {
  await ensureVenv(context);
  await runAll(
    ["oxfmt"],
    [".venv/bin/ruff", "check", "--select", "I", "--fix"],
    [".venv/bin/ruff", "format"],
    [".venv/bin/clang-format", "-i", ...(await nativeSources())],
  );
}

async function nativeSources(): Promise<string[]> {
  const list = async (root: string) => (await readdir(root, { recursive: true })).map((file) => join(root, file));
  return [...(await list("native")), ...(await list("test/gpu/driver"))].filter((file) => /\.(c|cpp|h)$/.test(file));
}

/** Several of these folders have a player.py, and one run of mypy refuses two modules of the same name. */
async function computeBenchmarks(): Promise<string[]> {
  const root = "scripts/bench/compute";
  const files = await readdir(root, { recursive: true });
  return [...new Set(files.filter((file) => file.endsWith(".py")).map((file) => join(root, dirname(file))))];
}
