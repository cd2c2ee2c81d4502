import { Kind, Part } from "../protocol.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { unpack } from "../values/msgpack.js";
import { Slice } from "./slice.js";
import { CHUNK, HEADER_BYTES, MAX_HEAD, NOTHING, packCounts, type Send, sum, WINDOW } from "./wire.js";

interface Frame {
  /** With the header. */
  head: Buffer;
  blocks: TensorId[];
  sizes: number[];
  /** The block that is being sent, or -1 for the head, and how much of it has gone. */
  piece: number;
  offset: number;
  isAbandoned: boolean;
  next: Frame | undefined;
}

/** Cuts frames into chunks, no faster than the server takes them. */
export class Outbox {
  readonly #send: Send;
  readonly #limit: number;
  #first: Frame | undefined;
  #last: Frame | undefined;
  /** The waiting calls that are large enough to be worth abandoning. */
  readonly #large = new Map<number, Frame>();
  /** ZeroMQ reads these from its own thread, until the credit reaches `end`. */
  #lent: { slice: Slice; end: number }[] = [];
  #sent = 0;
  #credited = 0;

  constructor(send: Send, limit: number) {
    this.#send = send;
    this.#limit = limit;
  }

  get isIdle(): boolean {
    return !this.#first && this.#lent.length === 0;
  }

  /** Takes a snapshot of both. Throws only when nothing will be sent. */
  add(tensors: readonly TensorId[] | undefined, body: Buffer): void {
    const { blocks, sizes, records } = this.#snapshot(tensors, body.length);
    const blockBytes = sum(sizes);
    const headBytes = 8 * sizes.length + records.length + body.length;
    if (headBytes > MAX_HEAD || headBytes + blockBytes > this.#limit) {
      for (const block of blocks) addon.tensorRelease(block);
      throw this.#tooLarge(`It has ${headBytes + blockBytes} bytes.`);
    }
    const counts = packCounts([sizes.length, records.length, body.length, blockBytes, ...sizes]);
    const head = Buffer.concat([counts, records, body], HEADER_BYTES + headBytes);
    const frame: Frame = { head, blocks, sizes, piece: -1, offset: 0, isAbandoned: false, next: undefined };
    const message = blockBytes > CHUNK ? unpack(body) : undefined;
    if (Array.isArray(message) && message[0] === Kind.call) this.#large.set(Number(message[1]), frame);
    if (this.#first && this.#last) this.#last.next = frame;
    else this.#first = frame;
    this.#last = frame;
    this.#pump();
  }

  /** `total` is how many bytes the server has received. */
  credit(total: number): void {
    if (total < this.#credited || total > this.#sent) {
      throw new Error(`It acknowledges ${total} bytes, of ${this.#sent} that were sent.`);
    }
    this.#credited = total;
    const waiting = this.#lent.findIndex(({ end }) => end > total);
    for (const { slice } of this.#lent.splice(0, waiting < 0 ? Infinity : waiting)) slice[Symbol.dispose]();
    this.#pump();
  }

  /** Leaves out the rest of this call's blocks. */
  abandon(call: number): void {
    const frame = this.#large.get(call);
    this.#large.delete(call);
    if (!frame) return;
    frame.isAbandoned = true;
    for (const block of frame.blocks.splice(0)) addon.tensorRelease(block);
  }

  /** For when ZeroMQ has let go of every message. */
  close(): void {
    while (this.#first) this.#finish(this.#first);
    for (const { slice } of this.#lent.splice(0)) slice[Symbol.dispose]();
  }

  #snapshot(tensors: readonly TensorId[] | undefined, bodyBytes: number): ReturnType<typeof addon.packCopiedTensors> {
    if (!tensors) return { blocks: [], sizes: [], records: NOTHING };
    try {
      return addon.packCopiedTensors(tensors, Math.max(this.#limit - bodyBytes, 0));
    } catch (error) {
      throw error instanceof TensorspanError && error.code === "ERR_TOO_LARGE" ? this.#tooLarge(error.message) : error;
    }
  }

  #tooLarge(detail: string): TensorspanError {
    const problem = `The message is past the server's --max-message-bytes of ${this.#limit}.`;
    return new TensorspanError("ERR_TOO_LARGE", `${problem} ${detail}`);
  }

  #pump(): void {
    while (this.#first && this.#sent - this.#credited < WINDOW) {
      const frame = this.#first;
      const { piece, offset } = frame;
      if (piece >= 0 && frame.isAbandoned) {
        this.#send(Part.abandon, NOTHING);
        this.#finish(frame);
        continue;
      }
      const size = frame.sizes[piece] ?? frame.head.length;
      const length = Math.min(CHUNK, size - offset);
      this.#sent += length;
      if (piece < 0) {
        this.#send(offset === 0 ? Part.frame : Part.data, frame.head.subarray(offset, offset + length));
      } else {
        const slice = new Slice(frame.blocks[piece]!, offset, length);
        this.#lent.push({ slice, end: this.#sent });
        this.#send(Part.data, slice.bytes);
      }
      frame.offset += length;
      if (frame.offset < size) continue;
      frame.offset = 0;
      if (++frame.piece === frame.sizes.length) this.#finish(frame);
    }
  }

  #finish(frame: Frame): void {
    for (const block of frame.blocks.splice(0)) addon.tensorRelease(block);
    const [oldest] = this.#large;
    if (oldest?.[1] === frame) this.#large.delete(oldest[0]);
    this.#first = frame.next;
    if (!this.#first) this.#last = undefined;
  }
}
