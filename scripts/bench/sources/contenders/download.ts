import { createWriteStream } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { get, type IncomingMessage } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { dispose, load } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { checkModel, type Model } from "../contents.js";
import type { Source } from "../files.js";
import { serve } from "../server.js";

/** Enough that a slow write does not hold up the connection. */
const WRITE_BUFFER_BYTES = 16 * 2 ** 20;

export default async function trial(source: Source): Promise<Trial<Model>> {
  const [url, server] = await serve(source);
  const folder = `${source.folder}-downloaded`;

  async function download(name: string): Promise<string> {
    const path = join(folder, name);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      get(new URL(name, url), resolve).on("error", reject);
    });
    await pipeline(response, createWriteStream(path, { highWaterMark: WRITE_BUFFER_BYTES }));
    return path;
  }

  return {
    ...server,
    async call() {
      await mkdir(folder);
      const path = await download(source.entry);
      if (path.endsWith(".index.json")) {
        const shards = new Set(Object.values<string>(JSON.parse(await readFile(path, "utf8")).weight_map));
        await Promise.all([...shards].map(download));
      }
      return load<Model>(path, { mmap: true, verify: false });
    },
    check: (model) => checkModel(model, source),
    async tidy(model) {
      dispose(model);
      await rm(folder, { recursive: true });
    },
  };
}
