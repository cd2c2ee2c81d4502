import { MessageChannel } from "node:worker_threads";
import type { Receiver, Transport } from "../bridge/transport.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { ReceivedTensors } from "../native/bridge.js";
import { type DType, dtypeInfo } from "../tensor/dtype.js";
import { adopt } from "../tensor/internal.js";
import { countCopy } from "../tensor/stats.js";
import { hostIdOf, labelOf, type Tensor } from "../tensor/tensor.js";
import type { Frame, Wiring } from "./messages.js";

const [ALL, FRAMES, CONTROL, ENDED] = [0, 1, 2, 3];
/** No object of a 32-bit Python is larger. */
const MAX_BYTES = 2 ** 31 - 1;
/** Python holds a body about three times over while it decodes it. */
const MAX_BODY_BYTES = 2 ** 29;

function checkFits(tensor: Tensor): void {
  hostIdOf(tensor);
  if (tensor.byteLength <= MAX_BYTES && tensor.shape.every((dim) => dim <= MAX_BYTES)) return;
  const limit = `a tensor there has at most ${MAX_BYTES} bytes, and no longer dim`;
  throw new TensorspanError("ERR_TOO_LARGE", `Cannot send ${labelOf(tensor)} to Pyodide: ${limit}.`);
}

function copyOut(tensor: Tensor): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(tensor.byteLength);
  if (bytes.length === 0) return bytes;
  addon.tensorToArray(hostIdOf(tensor), dtypeInfo(tensor.dtype).index, bytes);
  countCopy(bytes.length);
  return bytes;
}

function copyIn({ layouts, buffers }: Frame): ReceivedTensors {
  const ids: number[] = [];
  try {
    const parsed: [DType, number[]][] = JSON.parse(layouts);
    for (const [at, [dtype, shape]] of parsed.entries()) {
      const { index } = dtypeInfo(dtype);
      const bytes = buffers[at]!;
      ids.push(addon.tensorFromArray(bytes, index, index, shape, bytes.length > 0));
    }
    return ids;
  } catch (error) {
    for (const id of ids) addon.tensorRelease(id);
    if (error instanceof Error) return error;
    throw error;
  }
}

/** Frames to and from a thread, with each tensor as a copy in a buffer that changes hands. */
export class ThreadTransport implements Transport {
  /** The thread's ends. */
  readonly wiring: Wiring;
  readonly #frames = new MessageChannel();
  readonly #control = new MessageChannel();
  readonly #keepAlive: (isBusy: boolean) => void;
  #receiver: Receiver | undefined;

  constructor(keepAlive: (isBusy: boolean) => void) {
    this.#keepAlive = keepAlive;
    this.wiring = {
      frames: this.#frames.port2,
      control: this.#control.port2,
      bell: new Int32Array(new SharedArrayBuffer(4 * Int32Array.BYTES_PER_ELEMENT)),
      status: new Float64Array(new SharedArrayBuffer(3 * Float64Array.BYTES_PER_ELEMENT)),
    };
  }

  /** Known even while the event loop does not run. */
  get hasThreadEnded(): boolean {
    return Atomics.load(this.wiring.bell, ENDED) === 1;
  }

  listen(receiver: Receiver): void {
    this.#receiver = receiver;
  }

  send(ids: readonly number[] | undefined, body: Buffer): void {
    if (body.length > MAX_BODY_BYTES) {
      const limit = `apart from its tensors, a message has at most ${MAX_BODY_BYTES}`;
      throw new TensorspanError("ERR_TOO_LARGE", `Cannot send ${body.length} bytes to Pyodide: ${limit}.`);
    }
    const tensors = (ids ?? []).map((id) => adopt(addon.tensorRetain(id)));
    try {
      tensors.forEach(checkFits);
      const layouts = JSON.stringify(tensors.map(({ dtype, shape }) => [dtype, shape]));
      const frame: Frame = { body: new Uint8Array(body), layouts, buffers: tensors.map(copyOut) };
      const owned = [frame.body, ...frame.buffers].map(({ buffer }) => buffer);
      this.#frames.port1.postMessage(frame, owned);
    } finally {
      for (const tensor of tensors) tensor.dispose();
    }
    this.#ring(FRAMES);
  }

  sendControl(body: Buffer): void {
    this.#control.port1.postMessage(new Uint8Array(body), []);
    this.#ring(CONTROL);
  }

  /** For each frame that the thread has posted. */
  deliver(frame: Frame): void {
    const { buffer, length } = frame.body;
    this.#receiver?.receive(copyIn(frame), Buffer.from(buffer), 0, length);
    this.#receiver?.endBatch();
  }

  setBusy(isBusy: boolean): void {
    this.#keepAlive(isBusy);
  }

  close(): void {
    this.#receiver = undefined;
    this.#frames.port1.close();
    this.#control.port1.close();
  }

  #ring(counter: number): void {
    const { bell } = this.wiring;
    Atomics.add(bell, counter, 1);
    Atomics.add(bell, ALL, 1);
    Atomics.notify(bell, ALL);
  }
}
