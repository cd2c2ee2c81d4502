// CURVE keys, in ZeroMQ's certificate files. No message here may quote a file, nor a value that could be a key.

import { readFile } from "node:fs/promises";
import { checkOptions } from "../arguments.js";
import { TensorspanError } from "../errors.js";

/** Files from `python -m tensorspan keygen`. Each is a path, a file URL, or a buffer with the file's contents. */
export interface RemoteKeys {
  /** This client's `.key_secret` file. */
  secret: string | URL | Uint8Array;
  /** The server's `.key` file. */
  server: string | URL | Uint8Array;
}

/** The keys of one connection, as a ZeroMQ socket's options. */
export type Curve = Record<"curveServerKey" | "curvePublicKey" | "curveSecretKey", string>;

const DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

/** The 32 bytes of a key's 40 characters. Undefined when they are not Z85. */
export function decodeZ85(key: string): Buffer | undefined {
  const digits = Array.from(key, (digit) => DIGITS.indexOf(digit));
  const bytes = Buffer.alloc(32);
  for (let group = 0; group < 8; group++) {
    const value = digits.slice(5 * group, 5 * group + 5).reduce((total, digit) => 85 * total + digit, 0);
    if (digits.includes(-1) || value >= 2 ** 32) return undefined;
    bytes.writeUInt32BE(value, 4 * group);
  }
  return bytes;
}

/** Finds a key in a certificate. It returns undefined when the text has no valid key of that kind. */
export function findKey(text: string, field: "public" | "secret"): string | undefined {
  const key = new RegExp(String.raw`^[ \t]*${field}-key\s*=\s*["'](.{40})["']`, "m").exec(text)?.[1];
  return key && decodeZ85(key) ? key : undefined;
}

async function read(keys: RemoteKeys, name: keyof RemoteKeys): Promise<(field: "public" | "secret") => string> {
  const source: unknown = keys[name];
  let text: string;
  if (source instanceof Uint8Array) {
    text = new TextDecoder().decode(source);
  } else if (typeof source === "string" || source instanceof URL) {
    text = await readFile(source, "latin1").catch((error: NodeJS.ErrnoException) => {
      const shown = /^[^\n"]*\.key(?:_secret)?$/.test(String(source)) ? ` (${String(source)})` : "";
      throw new TensorspanError("ERR_FILE", `Cannot read the file that keys.${name} names${shown}: ${error.code}.`);
    });
  } else {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `Expected keys.${name} to be a path, a file URL or a buffer.`);
  }
  return (field) => {
    const key = findKey(text, field);
    if (key) return key;
    const advice = `Give a ${name === "secret" ? ".key_secret" : ".key"} file from \`python -m tensorspan keygen\`.`;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `There is no ${field} key in keys.${name}. ${advice}`);
  };
}

export async function readKeys(keys: RemoteKeys): Promise<Curve> {
  if (typeof keys !== "object" || Array.isArray(keys) || ArrayBuffer.isView(keys)) {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", "Expected keys to be an object with secret and server.");
  }
  checkOptions("keys", keys, ["secret", "server"]);
  const own = await read(keys, "secret");
  const server = await read(keys, "server");
  return { curveSecretKey: own("secret"), curvePublicKey: own("public"), curveServerKey: server("public") };
}
