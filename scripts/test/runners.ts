// The commands that start each language's test runner.
import { existsSync } from "node:fs";
import type { Command } from "../../src/setup/command.js";
import { buildDir } from "../build.js";
import { besideRay, python } from "../commands.js";

/** `folder` is one of test/. A folder that `npm test` leaves out has a configuration of its own. */
export function vitest(args: string[], folder?: string): Command {
  const config = `test/${folder}/vitest.config.ts`;
  const command: Command = ["vitest", "run", ...(existsSync(config) ? ["--config", config] : []), ...args];
  // The tests of Ray run beside one cluster, in a namespace with no network.
  return folder === "ray" ? [...besideRay, ...command] : command;
}

export function pytest(args: string[]): Command {
  return [python, "-m", "pytest", ...args];
}

export function ctest(program: string, args: string[], folder = buildDir): Command {
  return [program, "--test-dir", folder, "--output-on-failure", "--no-tests=error", "--parallel", "2", ...args];
}
