import type { IncomingMessage } from "node:http";
import { pipeline, type Readable, type Transform } from "node:stream";
import { requireOnUse } from "../../../on-use.js";
import { cannotRead, codeOf, cutOff, type Write } from "../range-file.js";
import { PassingFailure } from "./retries.js";

const zlib = requireOnUse<typeof import("node:zlib")>("node:zlib");

/** What a response says of the whole file, which tells one version from another. */
export interface Version {
  size: number | undefined;
  tag: string | undefined;
  modified: string | undefined;
}

/** The end is exclusive, and the size is that of the whole file. */
export interface ContentRange {
  start: number;
  end: number;
  size: number;
}

/** Some servers compress whatever the request says, as a store does for an object that was uploaded compressed. */
function decoderOf({ headers }: IncomingMessage): (() => Transform) | undefined {
  const encoding = /\b(gzip|deflate|br)\b/.exec(headers["content-encoding"]?.toLowerCase() ?? "")?.[1];
  if (encoding === undefined) return undefined;
  return encoding === "br" ? zlib().createBrotliDecompress : zlib().createUnzip;
}

/** Undefined unless the body is a known range of the file's own bytes. */
export function rangeOf(response: IncomingMessage): ContentRange | undefined {
  const { "content-range": text = "", "content-length": length } = response.headers;
  const found = /^bytes (\d{1,15})-(\d{1,15})\/(\d{1,15})$/i.exec(text);
  if (!found || decoderOf(response)) return undefined;
  const [start, end, size] = [Number(found[1]), Number(found[2]) + 1, Number(found[3])];
  return start < end && Number(length ?? end - start) === end - start ? { start, end, size } : undefined;
}

export function versionOf(response: IncomingMessage): Version {
  const { etag, "last-modified": modified } = response.headers;
  return { size: rangeOf(response)?.size, tag: etag?.replace(/^W\/|"/g, ""), modified };
}

export function isSameVersion(a: Version, b: Version): boolean {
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

export function wholeBodyOf(name: string, response: IncomingMessage): AsyncGenerator<Buffer> {
  const decoder = decoderOf(response)?.();
  return bodyOf(name, decoder ? pipeline(response, decoder, () => {}) : response, 0);
}

/** Writes what a range's body has of the bytes from `offset` up to `end`. */
export async function writeRange(
  name: string,
  response: IncomingMessage,
  offset: number,
  end: number,
  write: Write,
): Promise<void> {
  const range = rangeOf(response)!;
  let position = range.start;
  let last: Buffer | undefined;
  for await (const chunk of bodyOf(name, response, position)) {
    const wanted = chunk.subarray(Math.max(0, offset - position), Math.max(0, end - position));
    position += chunk.length;
    if (position > range.end) throw cannotRead(name, "the server sent more than the range that it named", "EPROTO");
    // The last bytes complete the read, so they wait for the body to end where it should.
    if (position >= end) last ??= wanted;
    else if (wanted.length > 0) write(wanted);
    if (position > end) break;
  }
  if (!last) throw new PassingFailure(cutOff(name, position, "the server's answer ended early"));
  write(last);
}
