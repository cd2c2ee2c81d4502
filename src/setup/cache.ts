import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readlink, realpath, rm, stat, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { cacheDir } from "../environment/paths.js";
import { TensorspanError } from "../errors.js";
import type { Context } from "./command.js";

/** Old enough that no install can still be running. */
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;

const filling = new Map<string, Promise<string>>();

/**
 * The cache's folder for `key`, which `fill` makes when there is none.
 *
 * An environment cannot be moved once made, so each attempt fills a folder of its own where it will stay, and a link
 * named after the key publishes the first to finish. A killed process thus leaves no lock and no half-made entry.
 */
export async function cached(
  kind: string,
  key: readonly string[],
  context: Context,
  fill: (folder: string) => Promise<void>,
): Promise<string> {
  const name = createHash("sha256").update(JSON.stringify(key)).digest("hex").slice(0, 16);
  const shelf = join(cacheDir(context.env), kind);
  const link = join(shelf, name);
  if (existsSync(link)) return realpath(link);
  let pending = filling.get(link);
  if (!pending) {
    pending = create(shelf, link, fill).finally(() => filling.delete(link));
    filling.set(link, pending);
  }
  return pending;
}

async function create(shelf: string, link: string, fill: (folder: string) => Promise<void>): Promise<string> {
  let folder: string;
  try {
    await mkdir(shelf, { recursive: true });
    folder = await realpath(await mkdtemp(`${link}-`));
  } catch (cause) {
    const message = `Cannot write to the cache at ${shelf}. Set TENSORSPAN_CACHE_DIR to a folder that you may write to.`;
    throw new TensorspanError("ERR_SETUP", message, { cause });
  }
  await sweep(shelf);
  try {
    await fill(folder);
    await symlink(basename(folder), link);
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    if (!existsSync(link)) throw error;
  }
  return realpath(link);
}

/** Removes links whose folder was deleted, and the folders of attempts that were killed. */
async function sweep(shelf: string): Promise<void> {
  for (const name of await readdir(shelf)) {
    const match = /^([\da-f]{16})(-\w+)?$/.exec(name);
    if (!match?.[1]) continue;
    const path = join(shelf, name);
    const published = (await readlink(join(shelf, match[1])).catch(() => undefined)) === name;
    const info = await stat(path).catch(() => undefined);
    const abandoned = match[2] && !published && info && Date.now() - info.mtimeMs > ABANDONED_AFTER_MS;
    // Another process may be sweeping too, and tidiness is no reason to fail.
    if (!info || abandoned) await rm(path, { recursive: true, force: true }).catch(() => undefined);
  }
}
