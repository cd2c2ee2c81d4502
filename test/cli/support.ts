import { readFileSync } from "node:fs";
import { execa } from "execa";
import { save } from "../../src/index.js";
import { pathTo } from "../checkpoint/support.js";
import { root } from "../support.js";

export const BIN = `${root}bin/tensorspan.js`;

/** Runs the built command with nothing on PATH, so with no Python. It never rejects. */
export function cli(args: string[], { env = {}, ...options } = {}) {
  return execa(process.execPath, [BIN, ...args], {
    env: { PATH: "/nonexistent", ...env },
    extendEnv: false,
    reject: false,
    ...options,
  });
}

/** The same with `--json`, whose output is `json`. */
export async function cliJson(args: string[], options = {}) {
  const { exitCode, stdout, stderr } = await cli([...args, "--json"], options);
  return { exitCode, stdout, stderr, json: JSON.parse(stdout) };
}

export function bytesReadBy(pid) {
  return Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))![1]);
}

export async function saved(name, value, options = {}) {
  const path = pathTo(name);
  await save(path, value, { sync: false, ...options });
  return path;
}
