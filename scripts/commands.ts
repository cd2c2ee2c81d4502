// Runs the programs that the tasks are made of.
import { resolve } from "node:path";
import { execa } from "execa";
import { type Command, type Context, report } from "../src/setup/command.js";

export const context: Context = { env: process.env, verbose: true };
export const python = resolve(".venv/bin/python");
export const tsx: Command = [process.execPath, "--import", "tsx"];
export const besideRay: Command = [python, "scripts/ray/rig.py"];

export interface Place {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
}

/** A step is one command, or several that run at the same time. */
export type Step = Command | { together: Command[] };

/** Runs every step, even after one has failed, and returns the commands that failed. */
export async function failuresOf(steps: Step[], { cwd, env }: Place = {}): Promise<string[]> {
  // Without TENSORSPAN_PYTHON, an environment that is active in the developer's shell would come before .venv.
  const options = { cwd, preferLocal: true, reject: false, env: { TENSORSPAN_PYTHON: python, ...env } };
  const failed: string[] = [];
  for (const step of steps) {
    // Of the commands that run together, the first prints as it goes and the others afterwards.
    const running = ("together" in step ? step.together : [step]).map(([file, ...args], index) => ({
      name: [file, ...args.slice(0, 3)].join(" "),
      child: execa(file, args, { ...options, all: true, stdio: index === 0 ? "inherit" : "pipe" }),
    }));
    for (const { name, child } of running) {
      const result = await child;
      if (result.all) console.log(result.all);
      if (result.failed) failed.push(name);
    }
  }
  return failed;
}

/** Runs every step, and then exits unless all passed. */
export async function runAll(...steps: Step[]): Promise<void> {
  exitIfAny(await failuresOf(steps));
}

export function exitIfAny(failed: string[]): void {
  for (const command of failed) report(`failed: ${command}`);
  if (failed.length > 0) process.exit(1);
}
