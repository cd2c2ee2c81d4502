// Each checkpoint is made when a case first needs it, in a folder of its own, and lasts until the process ends.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { temporary } from "../checkpoint/files.js";
import { findPython } from "../harness/packages.js";
import { inNamespace } from "../harness/player-process.js";

/** The kinds of python/make_source.py, each with what a user opens in its folder. */
const ENTRIES = {
  safetensors: "model.safetensors",
  shards: "model.safetensors.index.json",
  pt: "model.pt",
  "gguf-32k": "model.gguf",
  "gguf-150k": "model.gguf",
  "distributed-large": ".",
  "distributed-small": ".",
};
export type Kind = keyof typeof ENTRIES;

export interface Source {
  folder: string;
  entry: string;
  /** For the server. */
  python: string;
}

const made = new Map<Kind, Promise<unknown>>();

export function pythonFile(name: string): string {
  return fileURLToPath(new URL(join("python", name), import.meta.url));
}

export async function makeSource(kind: Kind, shrink: number): Promise<Source> {
  const [folder, python] = [temporary(`source-${kind}`), await findPython()];
  // The ranks that save a distributed checkpoint listen on sockets.
  const command = [...(await inNamespace()), python, pythonFile("make_source.py"), kind, folder, String(shrink)];
  if (!made.has(kind)) made.set(kind, execa`${command}`);
  await made.get(kind);
  return { folder, entry: ENTRIES[kind], python };
}
