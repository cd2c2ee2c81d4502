import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../errors.js";
import { bytesFile, cannotRead, codeOf, type RangeFile, START_SIZE } from "./range-file.js";

export const MOST_IN_MEMORY = 64 << 20;
const BUFFER_SIZE = 1 << 20;

async function openNameless(): Promise<FileHandle> {
  const path = join(tmpdir(), `tensorspan-copy-${randomUUID()}`);
  const handle = await open(path, "wx+", 0o600);
  await unlink(path);
  return handle;
}

async function handleFile(name: string, handle: FileHandle, size: number): Promise<RangeFile> {
  const readAt = async (offset: number, length: number): Promise<Uint8Array> => {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, offset);
    if (bytesRead < length) throw cannotRead(name, "its temporary copy has been cut short", "EIO");
    return buffer;
  };
  return {
    name,
    size,
    start: await readAt(0, Math.min(size, START_SIZE)),
    read: async (offset, length, write) => write(await readAt(offset, length)),
    close: () => void handle.close().catch(() => {}),
  };
}

/** Copies chunks of any size into buffers of one size. A stream may reuse its chunks' memory, or give a byte at a time. */
async function* inBuffers(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let buffer = Buffer.allocUnsafe(BUFFER_SIZE);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length;) {
      const run = chunk.subarray(at, at + BUFFER_SIZE - filled);
      buffer.set(run, filled);
      at += run.length;
      if ((filled += run.length) < BUFFER_SIZE) continue;
      yield buffer;
      [buffer, filled] = [Buffer.allocUnsafe(BUFFER_SIZE), 0];
    }
  }
  yield buffer.subarray(0, filled);
}

/**
 * Takes all the chunks, so that they can be read in any order, as most formats need. Past `mostInMemory` bytes they go
 * to a temporary file with no name.
 */
export async function spool(name: string, chunks: AsyncIterable<Uint8Array>, mostInMemory: number): Promise<RangeFile> {
  const held: Buffer[] = [];
  let size = 0;
  let handle: FileHandle | undefined;
  const onDiskFailure = (error: unknown): never => {
    throw cannotRead(
      name,
      `its copy in ${tmpdir()} cannot be written (${messageOf(error)}). TMPDIR sets that folder`,
      codeOf(error),
    );
  };
  try {
    for await (const buffer of inBuffers(chunks)) {
      held.push(buffer);
      if ((size += buffer.length) <= mostInMemory) continue;
      handle ??= await openNameless().catch(onDiskFailure);
      for (const each of held.splice(0)) await handle.appendFile(each).catch(onDiskFailure);
    }
    return handle ? await handleFile(name, handle, size) : bytesFile(name, Buffer.concat(held));
  } catch (error) {
    await handle?.close();
    throw error;
  }
}
