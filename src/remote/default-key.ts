// The key that a user's clients and servers share when they are given none. python/tensorspan/_remote/default_key.py
// keeps the same file by the same rules.

import { createPrivateKey, createPublicKey, randomUUID } from "node:crypto";
import { constants, existsSync, type Stats } from "node:fs";
import { link, mkdir, open, rm, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { shellCommand } from "../environment/install-command.js";
import { TensorspanError } from "../errors.js";
import type { Zeromq } from "../transport/zeromq.js";
import { type Curve, decodeZ85, findKey } from "./keys.js";

const X25519_PKCS8_PREFIX = Buffer.from("302e020100300506032b656e04220420", "hex");

export function defaultKeyPath(): string {
  const { XDG_CONFIG_HOME: configured } = process.env;
  // The XDG specification says to ignore a relative path.
  const base = configured && isAbsolute(configured) ? configured : join(homedir(), ".config");
  return join(base, "tensorspan", "default.key_secret");
}

/** Makes the key's file, which appears whole. Of two processes that make it at once, both use the first one's. */
async function create(path: string, zeromq: Zeromq): Promise<void> {
  const { publicKey, secretKey } = zeromq.curveKeyPair();
  const text = `# A SECRET CURVE key. Whoever has it can run code as this user.
metadata
curve
    public-key = "${publicKey}"
    secret-key = "${secretKey}"
`;
  const draft = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  try {
    await writeFile(draft, text, { mode: 0o600, flag: "wx" });
    // A power cut must not leave an empty key.
    const file = await open(draft);
    await file.sync().finally(() => file.close());
    await link(draft, path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "EEXIST") throw error;
    });
  } finally {
    await rm(draft, { force: true });
  }
}

function checkPrivate(path: string, file: Stats, folder: Stats): void {
  const refuse = (problem: string): never => {
    throw new TensorspanError("ERR_FILE", `Will not use the key ${path}, because ${problem}`);
  };
  if (file.uid !== process.geteuid?.() || folder.uid !== file.uid) {
    refuse("it or its folder belongs to another user. Set XDG_CONFIG_HOME to a folder of your own, or pass keys.");
  }
  if (folder.mode & 0o022)
    refuse(`others may change its folder. Run: ${shellCommand(["chmod", "700", dirname(path)])}`);
  if (file.mode & 0o077) {
    refuse(
      `it is open to others. Delete it if one may have read it, or else run: ${shellCommand(["chmod", "600", path])}`,
    );
  }
}

/** Reads a file that only this user can read or change. Anything but a plain file gives empty text. */
async function readPrivate(path: string): Promise<string> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const status = await file.stat();
    if (!status.isFile()) return "";
    checkPrivate(path, status, await stat(dirname(path)));
    return await file.readFile("latin1");
  } finally {
    await file.close();
  }
}

function isPair(publicKey: string, secretKey: string): boolean {
  const key = Buffer.concat([X25519_PKCS8_PREFIX, decodeZ85(secretKey)!]);
  const derived = createPublicKey(createPrivateKey({ key, format: "der", type: "pkcs8" }));
  return derived.export({ format: "der", type: "spki" }).subarray(-32).equals(decodeZ85(publicKey)!);
}

/** Reads the default key, and makes it on first use. The server is expected to have the same key. */
export async function readDefaultKey(zeromq: Zeromq): Promise<Curve> {
  const path = defaultKeyPath();
  let text: string;
  try {
    if (!existsSync(path)) await create(path, zeromq);
    text = await readPrivate(path);
  } catch (cause) {
    if (cause instanceof TensorspanError || !(cause instanceof Error && "code" in cause)) throw cause;
    const advice = "Set XDG_CONFIG_HOME to a folder of your own, or pass keys.";
    throw new TensorspanError("ERR_FILE", `Cannot read or make the key ${path}: ${String(cause.code)}. ${advice}`, {
      cause,
    });
  }
  const [publicKey, secretKey] = [findKey(text, "public"), findKey(text, "secret")];
  if (!publicKey || !secretKey || !isPair(publicKey, secretKey)) {
    throw new TensorspanError("ERR_FILE", `The key ${path} is damaged. Delete it, and a new one is made.`);
  }
  return { curveSecretKey: secretKey, curvePublicKey: publicKey, curveServerKey: publicKey };
}
