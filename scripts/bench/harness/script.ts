import { type ChildProcessByStdio, spawn } from "node:child_process";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

export interface Server {
  /** Sends `line`, if there is one, and gives the next line that the server prints. */
  ask(line?: string): Promise<string>;
  close(): void;
}

/** Starts a Python script that talks in lines, and ends when its standard input or its connection does. */
export function startScript(python: string, script: string, args: readonly string[], env?: NodeJS.ProcessEnv): Server {
  const child: ChildProcessByStdio<Writable, Readable, null> = spawn(python, [script, ...args], {
    env: { ...process.env, ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async ask(line) {
      if (line !== undefined) child.stdin.write(`${line}\n`);
      const next = await lines.next();
      if (next.done) throw new Error(`${basename(script)} ended early`);
      return next.value;
    },
    close: () => void child.stdin.end(),
  };
}
