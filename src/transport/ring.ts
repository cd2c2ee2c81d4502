import type { Receiver, Transport } from "../bridge/transport.js";
import type { Connection } from "../connection/connection.js";
import { afterPromiseJobs, endSliceSoon, inSlice } from "../event-loop.js";
import { addon } from "../native/addon.js";
import type { ConnectionId } from "../native/bridge.js";
import { LOG_WINDOW_BYTES } from "../protocol.js";

/** The callers of a batch's frames resume together, so a batch is short. A frame counts as its size and `FRAME_COST`. */
const BATCH_BYTES = 32 * 1024;
const FRAME_COST = 1024;
const HEADER_BYTES = 32;

// Frames are delivered one at a time and decoded at once, so all rings share one buffer.
const receiveBuffer = Buffer.allocUnsafeSlow(64 * 1024);
const header = new Float64Array(receiveBuffer.buffer, receiveBuffer.byteOffset, HEADER_BYTES / 8);

function receivedIds(): number[] | undefined {
  if (header[2] === 0) return undefined;
  const ids = [header[1]!];
  while (ids.length < header[2]!) ids.push(header[1]! + ids.length);
  return ids;
}

/** Calls travel through shared memory. This side spins briefly for a reply, and then sleeps until it is woken. */
export class RingTransport implements Transport {
  readonly copiesAtOnce = true;
  readonly #connection: Connection;
  readonly #id: ConnectionId;
  #receiver: Receiver | undefined;
  #isBusy = false;
  /** Whether a poll is queued or running. */
  #isPollDue = false;
  #batchRoom = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#id = connection.id;
    connection.onWake = () => {
      if (!this.#isPollDue) this.#poll();
    };
  }

  listen(receiver: Receiver): void {
    this.#receiver = receiver;
    this.#schedule();
  }

  expectCall(): void {
    if (!this.#isPollDue && !this.#isBusy && this.#receiver) addon.ringExpectFrame(this.#id);
  }

  send(tensors: readonly number[] | undefined, body: Buffer): void {
    addon.ringSend(this.#id, tensors, body);
    // The promise jobs that a callback has queued must run before the worker's next frame, which this one may bring.
    this.#batchRoom = 0;
    this.#schedule();
  }

  sendControl(body: Buffer): void {
    this.#connection.sendControl(body);
  }

  setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (!isBusy) this.#connection.setAwaitingFrame(false);
  }

  deliverLogs(): void {
    // The ring holds less than this. With no limit, a thread that logs faster than `onLog` runs would never let it end.
    for (let room = LOG_WINDOW_BYTES; room > 0 && this.#deliver(false);) room -= header[0]!;
  }

  close(): void {
    while (this.#deliver(false));
    this.#receiver = undefined;
  }

  #schedule(): void {
    if (this.#isPollDue) return;
    this.#isPollDue = true;
    inSlice(this.#poll);
  }

  readonly #poll = (): void => {
    this.#isPollDue = true;
    this.#batchRoom = BATCH_BYTES;
    if (this.#deliver(this.#isBusy)) {
      while (this.#batchRoom > 0 && header[3] === 1 && this.#deliver(false));
      // The callers send their next calls first, or the ring would go to sleep for nothing.
      afterPromiseJobs(this.#poll);
      this.#receiver?.endBatch();
    } else {
      this.#isPollDue = false;
      endSliceSoon();
      if (this.#receiver) this.#sleep(this.#receiver);
    }
  };

  #sleep(receiver: Receiver): void {
    try {
      if (addon.ringSleep(this.#id)) this.#connection.setAwaitingFrame(this.#isBusy);
      else this.#schedule();
    } catch (error) {
      this.#receiver = undefined;
      receiver.fail(error);
    }
  }

  /** Returns whether there was a frame. */
  #deliver(maySpin: boolean): boolean {
    const receiver = this.#receiver;
    if (!receiver) return false;
    try {
      const outcome = addon.ringReceive(this.#id, receiveBuffer, maySpin);
      if (outcome === false) return false;
      const tensors = outcome === true ? receivedIds() : outcome;
      this.#batchRoom -= FRAME_COST + header[0]!;
      const end = HEADER_BYTES + header[0]!;
      if (end <= receiveBuffer.length) receiver.receive(tensors, receiveBuffer, HEADER_BYTES, end);
      else receiver.receive(tensors, addon.ringBody(this.#id), 0, header[0]!);
      return true;
    } catch (error) {
      // A stream cannot be read past a fault.
      this.#receiver = undefined;
      receiver.fail(error);
      return false;
    }
  }
}
