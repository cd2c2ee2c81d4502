import type { IncomingMessage } from "node:http";
import { pipeline, type Readable, type Transform } from "node:stream";
import { TensorspanError } from "../../../errors.js";
import { requireOnUse } from "../../../on-use.js";
import {
  bytesFile,
  cannotRead,
  changed,
  codeOf,
  cutOff,
  type RangeFile,
  START_SIZE,
  type Write,
} from "../range-file.js";
import type { RequestHeaders } from "../source.js";
import { MOST_IN_MEMORY, spool } from "../spool.js";
import { discard, Location } from "./location.js";
import { PassingFailure, withRetries } from "./retries.js";

const zlib = requireOnUse<typeof import("node:zlib")>("node:zlib");

/** Some servers compress whatever the request says, as a store does for an object that was uploaded compressed. */
const DECODERS = new Map<unknown, () => Transform>([
  ["gzip", () => zlib().createUnzip()],
  ["deflate", () => zlib().createUnzip()],
  ["br", () => zlib().createBrotliDecompress()],
]);

/** What a response says of the whole file, which tells one version from another. */
interface Version {
  size: number | undefined;
  tag: string | undefined;
  modified: string | undefined;
}

/** Undefined unless the body is a known range of the file's own bytes. */
function rangeOf({ statusCode, headers }: IncomingMessage): { start: number; end: number; size: number } | undefined {
  const found = /^bytes (\d{1,15})-(\d{1,15})\/(\d{1,15})$/i.exec(headers["content-range"] ?? "");
  if (statusCode !== 206 || !found || DECODERS.has(headers["content-encoding"])) return undefined;
  return { start: Number(found[1]), end: Number(found[2]) + 1, size: Number(found[3]) };
}

function versionOf(response: IncomingMessage): Version {
  const { etag, "last-modified": modified } = response.headers;
  return { size: rangeOf(response)?.size, tag: etag?.replace(/^W\//, ""), modified };
}

function isSameVersion(a: Version, b: Version): boolean {
  const agree = (key: keyof Version): boolean => a[key] === undefined || b[key] === undefined || a[key] === b[key];
  // The copies of one file on several servers may have different times.
  return agree("size") && agree(a.tag !== undefined && b.tag !== undefined ? "tag" : "modified");
}

/** `start` is the body's position in the file. */
async function* bodyOf(name: string, body: Readable, start: number): AsyncGenerator<Buffer> {
  let position = start;
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      position += chunk.length;
      yield chunk;
    }
  } catch (error) {
    throw codeOf(error) === "ETIMEDOUT" ? error : new PassingFailure(cutOff(name, position, error));
  }
}

/** A file on a server, of which every byte that is given comes from the version that was opened. */
class HttpFile {
  readonly #location: Location;
  readonly #mostInMemory: number;
  readonly #closing = new AbortController();
  #version: Version | undefined;
  /** The copy that serves all reads, once the server has ignored a range. */
  #whole: Promise<RangeFile> | undefined;

  constructor(location: Location, mostInMemory: number) {
    this.#location = location;
    this.#mostInMemory = mostInMemory;
  }

  get #name(): string {
    return this.#location.name;
  }

  async open(signal: AbortSignal): Promise<RangeFile> {
    const file = await withRetries(this.#name, signal, async () => {
      const response = await this.#location.get([0, START_SIZE], signal);
      this.#version = versionOf(response);
      const range = rangeOf(response);
      if (response.statusCode === 200) return this.#spool(response);
      if (range?.start === 0) return this.#ranged(response, range);
      discard(response);
      if (response.statusCode === 416) return bytesFile(this.#name, new Uint8Array());
      return this.#spool(await this.#location.get(undefined, signal));
    });
    return { ...file, openBeside: (name, opening) => this.#openBeside(name, opening) };
  }

  async #ranged(response: IncomingMessage, { end, size }: { end: number; size: number }): Promise<RangeFile> {
    const chunks: Uint8Array[] = [];
    await this.#take(response, 0, Math.min(end, size, START_SIZE), (bytes) => chunks.push(bytes));
    return {
      name: this.#name,
      size,
      start: Buffer.concat(chunks),
      read: (...range) => this.#read(size, ...range),
      close: () => {
        this.#closing.abort();
        this.#whole?.then(
          (whole) => whole.close?.(),
          () => {},
        );
      },
    };
  }

  async #openBeside(name: string, signal: AbortSignal): Promise<RangeFile> {
    let first: unknown;
    for (const location of this.#location.beside(name)) {
      try {
        return await new HttpFile(location, START_SIZE).open(signal);
      } catch (error) {
        if (!(error instanceof TensorspanError) || !["ENOENT", "EACCES"].includes(codeOf(error.cause) ?? ""))
          throw error;
        first ??= error;
      }
    }
    throw first;
  }

  #spool(response: IncomingMessage): Promise<RangeFile> {
    const decoder = DECODERS.get(response.headers["content-encoding"])?.();
    const body = decoder ? pipeline(response, decoder, () => {}) : response;
    return spool(this.#name, bodyOf(this.#name, body, 0), this.#mostInMemory);
  }

  /** Writes what a range's body has of the bytes from `offset` up to `end`. */
  async #take(response: IncomingMessage, offset: number, end: number, write: Write): Promise<void> {
    const range = rangeOf(response)!;
    let position = range.start;
    for await (const chunk of bodyOf(this.#name, response, position)) {
      const wanted = chunk.subarray(Math.max(0, offset - position), Math.max(0, end - position));
      if (wanted.length > 0) write(wanted);
      position += chunk.length;
      if (position > end) return;
    }
    if (position < end) throw new PassingFailure(cutOff(this.#name, position, "the server's answer ended early"));
  }

  async #get(range: [number, number] | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    const response = await this.#location.get(range, signal);
    if (response.statusCode !== 416 && isSameVersion(this.#version!, versionOf(response))) return response;
    discard(response);
    throw changed(this.#name);
  }

  async #read(fileSize: number, offset: number, size: number, write: Write, signal: AbortSignal): Promise<void> {
    const end = offset + size;
    await withRetries(this.#name, signal, async (advanced) => {
      while (offset < end && !this.#whole) {
        const response = await this.#get([offset, end], signal);
        const range = rangeOf(response);
        if (range && range.start <= offset && offset < range.end) {
          await this.#take(response, offset, Math.min(end, range.end), (bytes) => {
            write(bytes);
            offset += bytes.length;
            advanced();
          });
          continue;
        }
        discard(response);
        if (range)
          throw cannotRead(this.#name, `the server sent a range from byte ${range.start}, not ${offset}`, "EPROTO");
        this.#whole ??= this.#download(fileSize);
      }
    });
    if (offset < end) await (await this.#whole!).read(offset, end - offset, write, signal);
  }

  async #download(size: number): Promise<RangeFile> {
    const { signal } = this.#closing;
    try {
      const whole = await withRetries(this.#name, signal, async () => this.#spool(await this.#get(undefined, signal)));
      if (whole.size === size) return whole;
      whole.close?.();
      throw changed(this.#name);
    } catch (error) {
      this.#whole = undefined;
      throw error;
    }
  }
}

export function openUrl(url: URL, headers: RequestHeaders | undefined, signal: AbortSignal): Promise<RangeFile> {
  return new HttpFile(Location.of(url, headers), MOST_IN_MEMORY).open(signal);
}
