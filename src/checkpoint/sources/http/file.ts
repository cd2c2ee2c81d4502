import type { IncomingMessage } from "node:http";
import { TensorspanError } from "../../../errors.js";
import { cannotRead, changed, codeOf, type RangeFile, START_SIZE, type Write } from "../range-file.js";
import type { RequestHeaders } from "../source.js";
import { MOST_IN_MEMORY, spool } from "../spool.js";
import { discard, Location } from "./location.js";
import {
  type ContentRange,
  isSameVersion,
  rangeOf,
  type Version,
  versionOf,
  wholeBodyOf,
  writeRange,
} from "./responses.js";
import { Retries } from "./retries.js";

/** A cache that lacks a file may ignore one range, and honour the next. */
const MOST_IGNORED_RANGES = 2;
const SAMPLE_SIZE = 512;
/** After these, a shard may still be at another of its places. */
const REFUSALS: readonly unknown[] = ["ENOENT", "EACCES", "EINVAL"];

/** A file on a server, of which every byte that is given comes from the version that was opened. */
class HttpFile {
  readonly #location: Location;
  readonly #retries: Retries;
  readonly #mostInMemory: number;
  readonly #closing = new AbortController();
  #version: Version | undefined;
  /** The copy that serves all reads, once the server has ignored a range. */
  #whole: Promise<RangeFile> | undefined;

  constructor(location: Location, retries: Retries, mostInMemory: number) {
    this.#retries = retries;
    this.#location = location;
    this.#mostInMemory = mostInMemory;
  }

  get #name(): string {
    return this.#location.name;
  }

  async open(signal: AbortSignal): Promise<RangeFile> {
    const file = await this.#retries.run(this.#name, signal, async () => {
      const response = await this.#location.get([0, START_SIZE], signal);
      this.#version = versionOf(response);
      const range = rangeOf(response);
      if (range?.start === 0) return this.#ranged(response, range);
      if (response.statusCode === 200 && !range) return this.#spool(response);
      discard(response);
      return this.#spool(await this.#location.get(undefined, signal));
    });
    this.#retries.noteProgress();
    return { ...file, openBeside: (name, opening) => this.#openBeside(name, opening) };
  }

  async #ranged(response: IncomingMessage, { end, size }: ContentRange): Promise<RangeFile> {
    const chunks: Uint8Array[] = [];
    await writeRange(this.#name, response, 0, Math.min(end, size, START_SIZE), (bytes) => chunks.push(bytes));
    const start = Buffer.concat(chunks);
    const hasVersion = (this.#version!.tag ?? this.#version!.modified) !== undefined;
    return {
      name: this.#name,
      size,
      start,
      confirm: hasVersion ? undefined : (signal) => this.#compareSample(size, start, signal),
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

  /** The end of the start is the likeliest of the known bytes to be a tensor's, and so to differ in a new version. */
  async #compareSample(size: number, start: Buffer, signal: AbortSignal): Promise<void> {
    const sample = start.subarray(-SAMPLE_SIZE);
    const chunks: Uint8Array[] = [];
    await this.#read(size, start.length - sample.length, sample.length, (bytes) => chunks.push(bytes), signal);
    if (!sample.equals(Buffer.concat(chunks))) throw changed(this.#name);
  }

  async #openBeside(name: string, signal: AbortSignal): Promise<RangeFile> {
    let first: unknown;
    for (const location of this.#location.beside(name)) {
      try {
        return await new HttpFile(location, this.#retries, START_SIZE).open(signal);
      } catch (error) {
        if (!(error instanceof TensorspanError) || !REFUSALS.includes(codeOf(error.cause))) throw error;
        first ??= error;
      }
    }
    throw first;
  }

  #spool(response: IncomingMessage): Promise<RangeFile> {
    return spool(this.#name, wholeBodyOf(this.#name, response), this.#mostInMemory);
  }

  async #get(range: [number, number] | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    const response = await this.#location.get(range, signal);
    if (response.statusCode !== 416 && isSameVersion(this.#version!, versionOf(response))) return response;
    discard(response);
    throw changed(this.#name);
  }

  async #read(fileSize: number, offset: number, size: number, write: Write, signal: AbortSignal): Promise<void> {
    const end = offset + size;
    let ignored = 0;
    await this.#retries.run(this.#name, signal, async (advanced) => {
      while (offset < end && !this.#whole) {
        const response = await this.#get([offset, end], signal);
        const range = rangeOf(response);
        if (range && range.start <= offset && offset < range.end) {
          await writeRange(this.#name, response, offset, Math.min(end, range.end), (bytes) => {
            write(bytes);
            offset += bytes.length;
            advanced();
          });
          continue;
        }
        discard(response);
        if (range)
          throw cannotRead(this.#name, `the server sent a range from byte ${range.start}, not ${offset}`, "EPROTO");
        if (++ignored > MOST_IGNORED_RANGES) this.#whole ??= this.#download(fileSize);
      }
    });
    if (offset < end) await (await this.#whole!).read(offset, end - offset, write, signal);
  }

  async #download(size: number): Promise<RangeFile> {
    const { signal } = this.#closing;
    try {
      const whole = await this.#retries.run(this.#name, signal, async () =>
        this.#spool(await this.#get(undefined, signal)),
      );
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
  return new HttpFile(Location.of(url, headers), new Retries(), MOST_IN_MEMORY).open(signal);
}
