import { execa } from "execa";
import type { Command } from "../../setup/command.js";
import { PATIENCE } from "./check.js";

export type Outcome = { ok: true; output: string } | { ok: false; reason: string };

/** Runs a program, so that a binary which crashes takes only that with it. A failure gives its error output. */
export async function probe([file, ...args]: Command): Promise<Outcome> {
  const result = await execa(file, args, { reject: false, stdin: "ignore", timeout: PATIENCE, killSignal: "SIGKILL" });
  if (!result.failed) return { ok: true, output: result.stdout };
  if (result.timedOut) return { ok: false, reason: `it did not end within ${PATIENCE / 1000} s` };
  if (result.signal) return { ok: false, reason: `it crashed with ${result.signal}` };
  const ending = result.exitCode === undefined ? result.originalMessage : `it ended with exit code ${result.exitCode}`;
  return { ok: false, reason: result.stderr.trim().split("\n").slice(-8).join("\n") || (ending ?? "it did not start") };
}
