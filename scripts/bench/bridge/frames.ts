// The least framing that a stream needs: a length of 8 bytes, then the payload. python/frames.py is the other end.
import type { Writable } from "node:stream";
import type { Trial } from "../harness/types.js";
import { fill, floatsOf, readers, type Workload } from "./workload.js";

const HEADER_BYTES = 8;

/** One call at a time, with a request that is framed once and a reply buffer that is reused. */
export class Frames {
  readonly #workload: Workload;
  readonly #request: Buffer;
  readonly #reply: Buffer;
  #received = 0;
  #pending: { resolve(payload: Buffer | null): void; reject(error: Error): void } | undefined;

  constructor(workload: Workload) {
    this.#workload = workload;
    this.#request = Buffer.alloc(HEADER_BYTES + workload.bytes);
    this.#request.writeUInt32LE(workload.bytes);
    fill(floatsOf(this.#request.subarray(HEADER_BYTES)));
    this.#reply = Buffer.alloc(this.#request.length);
  }

  /** Where the next bytes belong. */
  space(): Buffer {
    return this.#received === 0 ? this.#reply : this.#reply.subarray(this.#received);
  }

  /** Notes that `count` bytes were put in `space()`. */
  advance(count: number): void {
    this.#received += count;
    if (this.#received < HEADER_BYTES || this.#received < HEADER_BYTES + this.#reply.readUInt32LE()) return;
    const payload = this.#received === HEADER_BYTES ? null : this.#reply.subarray(HEADER_BYTES, this.#received);
    this.#received = 0;
    this.#pending?.resolve(payload);
  }

  ended(): void {
    this.#pending?.reject(new Error("Python closed the stream"));
  }

  trial(stream: Writable): Trial<Buffer | null> {
    return {
      ...readers<Buffer>(this.#workload, floatsOf),
      call: () =>
        new Promise((resolve, reject) => {
          this.#pending = { resolve, reject };
          stream.write(this.#request);
        }),
      close: () => stream.end(),
    };
  }
}
