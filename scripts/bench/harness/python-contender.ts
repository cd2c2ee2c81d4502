// A contender that is a Python script, which checks and times itself with python/timed_script.py.
import { delimiter } from "node:path";
import { fileURLToPath } from "node:url";
import { startScript } from "./script.js";
import type { Contender, Trial } from "./types.js";

interface Input {
  python: string;
  script: string;
  args: readonly string[];
}

/** The variables with which a script can import `timed_script`. */
export const SCRIPT_ENV: NodeJS.ProcessEnv = {
  PYTHONPATH: [fileURLToPath(new URL("python", import.meta.url)), process.env.PYTHONPATH]
    .filter(Boolean)
    .join(delimiter),
};

export function pythonContender(name: string, python: string, script: string, args: readonly string[]): Contender {
  return { name, module: new URL(import.meta.url), input: { python, script, args } satisfies Input };
}

export default async function open({ python, script, args }: Input): Promise<Trial<number[] | null>> {
  const server = startScript(python, script, args, SCRIPT_ENV);
  await server.ask();
  return {
    call: async () => JSON.parse(await server.ask("check")),
    // A script that finds its own result wrong ends, and so fails the call.
    check: (digest) => digest ?? undefined,
    sample: async (seconds) => JSON.parse(await server.ask(String(seconds))),
    figures: async () => JSON.parse(await server.ask("figures")),
    close: () => server.close(),
  };
}
