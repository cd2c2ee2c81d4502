// Turns a server's name into the address of its socket. python/tensorspan/_serve/address.py has the same rules.

import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { describe, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";

const MAX_PLAIN_BYTES = 80;

function prefix(): string {
  return `tensorspan/${process.geteuid?.()}`;
}

/** Returns the name of an abstract socket, without its leading zero. */
export function addressOf(name: string): string {
  if (typeof name !== "string" || name === "" || /\p{Cc}/u.test(name) || !name.isWellFormed()) {
    throw invalidArgument("the name", "text that is not empty and has no control characters", name);
  }
  if (name.includes("://")) {
    throw new TensorspanError(
      "ERR_UNSUPPORTED",
      `Cannot connect to ${describe(name)}: a remote address starts with tcp://.`,
    );
  }
  if (Buffer.byteLength(name) <= MAX_PLAIN_BYTES) return `${prefix()}/${name}`;
  return `${prefix()}#${createHash("sha256").update(name).digest("hex")}`;
}

/** Lists the names that this user serves, except long names, whose addresses are hashes. */
export async function servedNames(): Promise<string[]> {
  const table = await readFile("/proc/net/unix", "utf8").catch(() => "");
  // The flags of a socket that listens are 00010000.
  const rows = table.matchAll(new RegExp(String.raw`^\w+: \w+ \w+ 00010000 \w+ \w+ +\d+ @${prefix()}/(.+)$`, "gm"));
  return Array.from(rows, ([, name = ""]) => name).toSorted();
}
