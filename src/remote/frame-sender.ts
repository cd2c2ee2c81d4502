import { idOfCall } from "../bridge/messages.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { Part } from "../protocol.js";
import { BlockBytes } from "./block-bytes.js";
import { CHUNK, HEADER_BYTES, MAX_HEAD, NOTHING, packCounts, type Send, sum, WINDOW } from "./wire.js";

interface Frame {
  /** All of the frame that comes before its blocks, the header included. */
  head: Buffer;
  blocks: TensorId[];
  sizes: number[];
  /** The block that is being sent, or -1 for the head, and how much of it has gone. */
  blockIndex: number;
  offset: number;
  isAbandoned: boolean;
  next: Frame | undefined;
}

/** Cuts frames into chunks, no faster than the server takes them. */
export class FrameSender {
  readonly #send: Send;
  readonly #limit: number;
  #first: Frame | undefined;
  #last: Frame | undefined;
  /** The waiting calls that are large enough to be worth abandoning. */
  readonly #largeCalls = new Map<number, Frame>();
  /** ZeroMQ reads each of these chunks from its own thread, until the credit reaches the chunk's `end`. */
  #inFlight: { chunk: BlockBytes; end: number }[] = [];
  #sent = 0;
  #credited = 0;

  constructor(send: Send, limit: number) {
    this.#send = send;
    this.#limit = limit;
  }

  get isIdle(): boolean {
    return !this.#first && this.#inFlight.length === 0;
  }

  /** Queues a frame, with a snapshot of its tensors and its body. It throws only when nothing will be sent. */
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
    const frame: Frame = { head, blocks, sizes, blockIndex: -1, offset: 0, isAbandoned: false, next: undefined };
    const call = blockBytes > CHUNK ? idOfCall(body) : undefined;
    if (call !== undefined) this.#largeCalls.set(call, frame);
    if (this.#first && this.#last) this.#last.next = frame;
    else this.#first = frame;
    this.#last = frame;
    this.#sendChunks();
  }

  /** `total` is how many bytes the server has received. */
  credit(total: number): void {
    if (total < this.#credited || total > this.#sent) {
      throw new Error(`It acknowledges ${total} bytes, of ${this.#sent} that were sent.`);
    }
    this.#credited = total;
    const waiting = this.#inFlight.findIndex(({ end }) => end > total);
    for (const { chunk } of this.#inFlight.splice(0, waiting < 0 ? Infinity : waiting)) chunk[Symbol.dispose]();
    this.#sendChunks();
  }

  /** Leaves out the rest of this call's blocks. */
  abandon(call: number): void {
    const frame = this.#largeCalls.get(call);
    this.#largeCalls.delete(call);
    if (!frame) return;
    frame.isAbandoned = true;
    for (const block of frame.blocks.splice(0)) addon.tensorRelease(block);
  }

  /** Frees every frame. ZeroMQ must have let go of every message first. */
  close(): void {
    while (this.#first) this.#finish(this.#first);
    for (const { chunk } of this.#inFlight.splice(0)) chunk[Symbol.dispose]();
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

  #sendChunks(): void {
    while (this.#first && this.#sent - this.#credited < WINDOW) {
      const frame = this.#first;
      const { blockIndex, offset } = frame;
      if (blockIndex >= 0 && frame.isAbandoned) {
        this.#send(Part.abandon, NOTHING);
        this.#finish(frame);
        continue;
      }
      const size = frame.sizes[blockIndex] ?? frame.head.length;
      const length = Math.min(CHUNK, size - offset);
      this.#sent += length;
      if (blockIndex < 0) {
        this.#send(offset === 0 ? Part.frame : Part.data, frame.head.subarray(offset, offset + length));
      } else {
        const chunk = new BlockBytes(frame.blocks[blockIndex]!, offset, length);
        this.#inFlight.push({ chunk, end: this.#sent });
        this.#send(Part.data, chunk.bytes);
      }
      frame.offset += length;
      if (frame.offset < size) continue;
      frame.offset = 0;
      if (++frame.blockIndex === frame.sizes.length) this.#finish(frame);
    }
  }

  #finish(frame: Frame): void {
    for (const block of frame.blocks.splice(0)) addon.tensorRelease(block);
    const [oldest] = this.#largeCalls;
    if (oldest?.[1] === frame) this.#largeCalls.delete(oldest[0]);
    this.#first = frame.next;
    if (!this.#first) this.#last = undefined;
  }
}
