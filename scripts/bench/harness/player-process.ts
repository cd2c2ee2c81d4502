import { type ChildProcess, fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { findPython } from "./packages.js";
import type { Commands, Reply } from "./player.js";

/** Long enough for a model's first download. */
const PATIENCE_SECONDS = 300;

/** The start of a command whose rest runs in a namespace with loopback alone. */
export async function inNamespace(): Promise<string[]> {
  return [await findPython(), fileURLToPath(new URL("../../isolation/namespace.py", import.meta.url))];
}

/** The harness's end of player.ts. Every request settles, also when the contender crashes or hangs. */
export class PlayerProcess {
  readonly #child: ChildProcess;
  readonly #exited: Promise<string>;

  constructor(env?: NodeJS.ProcessEnv | void, launcher: readonly string[] = []) {
    const [execPath, ...execArgv] = [...launcher, process.execPath, "--import=tsx"];
    this.#child = fork(new URL("player.ts", import.meta.url), {
      env: { ...process.env, ...env },
      execPath,
      execArgv,
      serialization: "advanced",
      // Whatever a contender prints stays out of the report.
      stdio: ["ignore", 2, 2, "ipc"],
    });
    this.#exited = new Promise((resolve) => {
      this.#child.on("exit", (code, signal) => resolve(`its process ended with ${signal ?? `exit code ${code}`}`));
      this.#child.on("error", (error) => resolve(error.message));
    });
  }

  async ask<Name extends keyof Commands>(
    name: Name,
    ...args: Parameters<Commands[Name]>
  ): Promise<Awaited<ReturnType<Commands[Name]>>> {
    let timer: NodeJS.Timeout | undefined;
    const reply = await new Promise<Reply>((resolve) => {
      timer = setTimeout(() => resolve({ error: `no answer in ${PATIENCE_SECONDS} s` }), PATIENCE_SECONDS * 1000);
      void this.#exited.then((error) => resolve({ error }));
      this.#child.once("message", resolve).send([name, ...args]);
    });
    clearTimeout(timer);
    if ("error" in reply) throw new Error(reply.error);
    return reply.value as Awaited<ReturnType<Commands[Name]>>;
  }

  /** A Python process that a contender leaves behind ends when its pipe or socket closes. */
  async kill(): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.#exited;
  }
}
