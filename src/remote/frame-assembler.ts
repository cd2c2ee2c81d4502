import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { ReceivedTensors } from "../native/bridge.js";
import type { TensorId } from "../native/ids.js";
import { Part } from "../protocol.js";
import { dtypeInfo } from "../tensor/dtype.js";
import { countAt, HEADER_BYTES, MAX_HEAD, packCounts, type Send, sum, WINDOW } from "./wire.js";

export interface Received {
  tensors: ReceivedTensors;
  body: Buffer;
}

/** A reader is given each chunk in turn, or undefined when the sender has abandoned the frame. */
type Reader<T> = Generator<void, T, Buffer | undefined>;

function asError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  throw thrown;
}

function* readHead(first: Buffer, size: number): Reader<Buffer> {
  const chunks = [first];
  let filled = first.length;
  while (filled < size) {
    const chunk = yield;
    if (!chunk) throw new Error("A frame was abandoned before its blocks.");
    chunks.push(chunk);
    filled += chunk.length;
  }
  if (filled > size) throw new Error("A chunk reaches outside its frame.");
  return chunks.length === 1 ? first : Buffer.concat(chunks, size);
}

function* readTensors(sizes: readonly number[], records: Buffer): Reader<ReceivedTensors> {
  const blocks: TensorId[] = [];
  let refusal: Error | undefined;
  try {
    for (const size of sizes) {
      try {
        if (!refusal) blocks.push(addon.tensorCreate(dtypeInfo("uint8").index, [size], false));
      } catch (error) {
        refusal = asError(error);
      }
      for (let filled = 0; filled < size;) {
        const chunk = yield;
        if (!chunk) return new TensorspanError("ERR_ABORTED", "The server stopped sending the result.");
        const { length } = chunk;
        if (filled + length > size) throw new Error("A chunk reaches outside its block.");
        if (!refusal) addon.fillBlock(blocks.at(-1)!, filled, chunk);
        filled += length;
      }
    }
    try {
      return refusal ?? (records.length === 0 ? undefined : addon.unpackCopiedTensors(blocks, records));
    } catch (error) {
      return asError(error);
    }
  } finally {
    for (const block of blocks) addon.tensorRelease(block);
  }
}

function* readFrame(first: Buffer, limit: number): Reader<Received | undefined> {
  if (first.length < HEADER_BYTES) throw new Error("A frame's header is cut short.");
  const recordsStart = 8 * countAt(first, 0);
  const bodyStart = recordsStart + countAt(first, 1);
  const size = bodyStart + countAt(first, 2);
  const blockBytes = countAt(first, 3);
  if (size > MAX_HEAD || size + blockBytes > limit) {
    throw new Error(`It has ${size + blockBytes} bytes, and the limit is ${limit}, or ${MAX_HEAD} outside tensors.`);
  }
  const head = yield* readHead(first.subarray(HEADER_BYTES), size);
  const sizes = Array.from({ length: recordsStart / 8 }, (_, index) => countAt(head, index));
  if (sum(sizes) !== blockBytes || sizes.includes(0)) throw new Error("A frame's sizes do not add up.");
  return { tensors: yield* readTensors(sizes, head.subarray(recordsStart, bodyStart)), body: head.subarray(bodyStart) };
}

/** Puts frames together from their chunks, with each block written straight into shared memory. */
export class FrameAssembler {
  readonly #send: Send;
  readonly #limit: number;
  #reader: Reader<Received | undefined> | undefined;
  #received = 0;
  #credited = 0;

  constructor(send: Send, limit: number) {
    this.#send = send;
    this.#limit = limit;
  }

  get isIdle(): boolean {
    return !this.#reader;
  }

  /** Returns the frame that this chunk completes, if any. It throws for a chunk that breaks the protocol. */
  take(kind: number, payload: Buffer): Received | undefined {
    if ((kind === Part.frame) !== this.isIdle) throw new Error("A chunk is out of order.");
    this.#received += payload.length;
    if (this.#received - this.#credited >= WINDOW / 4) {
      this.#credited = this.#received;
      this.#send(Part.credit, packCounts([this.#received]));
    }
    this.#reader ??= readFrame(payload, this.#limit);
    const step = this.#reader.next(kind === Part.abandon ? undefined : payload);
    if (!step.done) return undefined;
    this.#reader = undefined;
    return step.value;
  }

  close(): void {
    this.#reader?.return(undefined);
    this.#reader = undefined;
  }
}
