import { MessageChannel, receiveMessageOnPort } from "node:worker_threads";
import { ArrayStatus } from "../bridge/status.js";
import type { Receiver, Transport } from "../bridge/transport.js";
import { TensorspanError } from "../errors.js";
import { afterPromiseJobs } from "../event-loop.js";
import { addon } from "../native/addon.js";
import type { ReceivedTensors } from "../native/bridge.js";
import { type DType, dtypeInfo } from "../tensor/dtype.js";
import { adopt } from "../tensor/internal.js";
import { countCopy } from "../tensor/stats.js";
import { hostIdOf, labelOf, type Tensor } from "../tensor/tensor.js";
import type { Frame, ThreadChannels } from "./messages.js";

const [ALL, FRAMES, CONTROL, ENDED, UNREAD] = [0, 1, 2, 3, 4];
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

function copyIn({ descriptions, buffers }: Frame): ReceivedTensors {
  const ids: number[] = [];
  try {
    const parsed: [DType, number[]][] = JSON.parse(descriptions);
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

/** Carries frames to and from a thread, with each tensor as a copy in a buffer that changes hands. */
export class ThreadTransport implements Transport {
  readonly status = new ArrayStatus();
  /** The ends of the channels that the thread gets. */
  readonly channels: ThreadChannels;
  readonly #frames = new MessageChannel();
  readonly #control = new MessageChannel();
  readonly #onBusyChange: (isBusy: boolean) => void;
  #receiver: Receiver | undefined;

  constructor(onBusyChange: (isBusy: boolean) => void) {
    this.#onBusyChange = onBusyChange;
    this.channels = {
      frames: this.#frames.port2,
      control: this.#control.port2,
      counters: new Int32Array(new SharedArrayBuffer(5 * Int32Array.BYTES_PER_ELEMENT)),
      status: this.status.numbers,
    };
  }

  /** Whether the thread has ended, which is known even while the event loop does not run. */
  get hasThreadEnded(): boolean {
    return Atomics.load(this.channels.counters, ENDED) === 1;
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
      const descriptions = JSON.stringify(tensors.map(({ dtype, shape }) => [dtype, shape]));
      const frame: Frame = { body: new Uint8Array(body), descriptions, buffers: tensors.map(copyOut) };
      const owned = [frame.body, ...frame.buffers].map(({ buffer }) => buffer);
      this.#frames.port1.postMessage(frame, owned);
    } finally {
      for (const tensor of tensors) tensor.dispose();
    }
    this.#wakeThread(FRAMES);
  }

  sendControl(body: Buffer): void {
    this.#control.port1.postMessage(new Uint8Array(body), []);
    this.#wakeThread(CONTROL);
  }

  /** Passes the thread's frames to the receiver. A listener on their port would get all that wait in one turn of the event loop. */
  readonly deliverUnread = (): void => {
    if (this.#deliver() && Atomics.sub(this.channels.counters, UNREAD, 1) > 1) afterPromiseJobs(this.deliverUnread);
  };

  /** Passes on, at once, the frames that a thread has left behind. */
  deliverRest(): void {
    while (this.#deliver());
  }

  deliverLogs(): void {
    for (let left = Atomics.exchange(this.channels.counters, UNREAD, 0); left > 0; left--) this.#deliver();
  }

  setBusy(isBusy: boolean): void {
    this.#onBusyChange(isBusy);
  }

  close(): void {
    this.#receiver = undefined;
    this.#frames.port1.close();
    this.#control.port1.close();
  }

  /** Returns whether there was a frame. */
  #deliver(): boolean {
    const frame: Frame | undefined = this.#receiver && receiveMessageOnPort(this.#frames.port1)?.message;
    if (!frame) return false;
    const { buffer, length } = frame.body;
    this.#receiver?.receive(copyIn(frame), Buffer.from(buffer), 0, length);
    this.#receiver?.endBatch();
    return true;
  }

  #wakeThread(counter: number): void {
    const { counters } = this.channels;
    Atomics.add(counters, counter, 1);
    Atomics.add(counters, ALL, 1);
    Atomics.notify(counters, ALL);
  }
}
