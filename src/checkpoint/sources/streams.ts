import { Readable } from "node:stream";
import { ReadableStream } from "node:stream/web";
import { types } from "node:util";
import { onAbort } from "../../abort.js";
import { describe } from "../../arguments.js";
import { messageOf, TensorspanError } from "../../errors.js";
import { statusError } from "./http/statuses.js";
import { bytesFile, cutOff, type RangeFile } from "./range-file.js";
import { MOST_IN_MEMORY, spool } from "./spool.js";
import { nameOfUrl } from "./url-names.js";

interface Chunks {
  next(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  /** Works while a `next` is pending, where the kind of stream allows that. */
  stop(): unknown;
}

function chunksOf(stream: AsyncIterable<unknown>): Chunks {
  if (stream instanceof ReadableStream) {
    const reader = stream.getReader();
    return { next: () => reader.read(), stop: () => reader.cancel() };
  }
  const iterator = stream[Symbol.asyncIterator]();
  const next: Chunks["next"] = () => iterator.next();
  if (!(stream instanceof Readable)) return { next, stop: () => iterator.return?.() };
  // Destroying a server's request would close the connection on which its handler has yet to answer.
  return { next, stop: () => ("method" in stream && stream.method) || stream.destroy() };
}

function streamFailure(name: string, size: number, error: unknown): TensorspanError {
  if (size > 0) return cutOff(name, size, error);
  return new TensorspanError("ERR_FILE", `Cannot read ${name}: ${messageOf(error)}`, { cause: error });
}

/** Stops the stream when its reader does, and at once when the signal aborts. */
async function* bytesOf(name: string, stream: AsyncIterable<unknown>, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  let chunks: Chunks | undefined;
  let size = 0;
  let interrupt: (reason: unknown) => void = () => {};
  const unlisten = onAbort(signal, () => interrupt(signal.reason));
  try {
    for (;;) {
      const { done, value: given } = await new Promise<Awaited<ReturnType<Chunks["next"]>>>((resolve, reject) => {
        interrupt = reject;
        chunks ??= chunksOf(stream);
        signal.throwIfAborted();
        chunks.next().then(resolve, reject);
      }).catch((error: unknown) => {
        throw signal.aborted ? signal.reason : streamFailure(name, size, error);
      });
      if (done) {
        chunks = undefined;
        return;
      }
      const value = types.isAnyArrayBuffer(given) ? new Uint8Array(given) : given;
      if (!types.isUint8Array(value)) {
        const got = typeof value === "string" ? "text. Open the stream with no encoding" : describe(value);
        throw new TensorspanError("ERR_INVALID_ARGUMENT", `Expected ${name} to give bytes, but it gave ${got}.`);
      }
      size += value.length;
      yield value;
    }
  } finally {
    unlisten();
    Promise.resolve(chunks?.stop()).catch(() => {});
  }
}

export function streamFile(stream: AsyncIterable<unknown>, signal: AbortSignal, name?: string): Promise<RangeFile> {
  name ??= "path" in stream && typeof stream.path === "string" && "bytesRead" in stream ? stream.path : "<stream>";
  if (stream instanceof Readable && stream.readableEnded && stream.readableDidRead) {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `Cannot read ${name}: the stream has been read already.`);
  }
  return spool(name, bytesOf(name, stream, signal), MOST_IN_MEMORY);
}

export async function responseFile(response: Response, signal: AbortSignal): Promise<RangeFile> {
  const name = response.url === "" ? "<Response>" : nameOfUrl(response.url);
  if (!response.ok) {
    response.body?.cancel?.().catch(() => {});
    throw statusError(name, response.status);
  }
  return response.body ? streamFile(response.body, signal, name) : bytesFile(name, new Uint8Array());
}
