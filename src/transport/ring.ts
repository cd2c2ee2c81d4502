import { Socket } from "node:net";
import { performance } from "node:perf_hooks";
import { nextTick } from "node:process";
import { setImmediate } from "node:timers";
import type { Receiver, Transport } from "../bridge/transport.js";
import { addon } from "../native/addon.js";
import type { LinkId } from "../native/bridge.js";
import type { ControlSocket } from "./control-socket.js";

/** A chain of awaited calls runs without the event loop, so it gives timers and I/O a turn this often. */
const SLICE_MS = 0.5;
const FRAMES_PER_POLL = 256;
const HEADER_BYTES = 32;

// Frames are delivered one at a time and decoded at once, so all rings share one buffer.
const inbox = Buffer.allocUnsafeSlow(64 * 1024);
const header = new Float64Array(inbox.buffer, inbox.byteOffset, HEADER_BYTES / 8);
let sliceEnd = 0;

function receivedIds(): number[] | undefined {
  if (header[2] === 0) return undefined;
  const ids = [header[1]!];
  while (ids.length < header[2]!) ids.push(header[1]! + ids.length);
  return ids;
}

/** Calls travel through shared memory. This side spins briefly for a reply, and then sleeps until its bell rings. */
export class RingTransport implements Transport {
  /** Runs when the worker has closed its end of the bell, which then cannot keep Node alive. */
  onHangUp: (() => void) | undefined;
  readonly #link: LinkId;
  readonly #bell: Socket;
  readonly #control: ControlSocket;
  #receiver: Receiver | undefined;
  #isBusy = false;
  #isPollDue = false;
  #isKeepingAlive = false;

  /** Takes over the descriptor `bell`. */
  constructor(link: LinkId, bell: number, control: ControlSocket) {
    this.#link = link;
    this.#control = control;
    const onread = { buffer: Buffer.allocUnsafeSlow(256), callback: this.#startSlice };
    const options = { fd: bell, readable: true, writable: false, onread };
    this.#bell = new Socket(options).unref();
    for (const event of ["end", "error"]) this.#bell.on(event, () => this.onHangUp?.());
  }

  listen(receiver: Receiver): void {
    this.#receiver = receiver;
    this.#schedule();
  }

  send(tensors: readonly number[] | undefined, body: Buffer): void {
    addon.ringSend(this.#link, tensors, body);
    this.#schedule();
  }

  sendControl(body: Buffer): void {
    this.#control.send(body);
  }

  setBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (!isBusy) this.#keepAlive(false);
  }

  close(): void {
    while (this.#deliver(false));
    this.#receiver = undefined;
    this.#bell.destroy();
    this.#control.close();
  }

  /** A tick runs once the promise jobs are done, so the caller has sent all that it is going to before any spin. */
  #schedule(): void {
    if (this.#isPollDue) return;
    this.#isPollDue = true;
    if (performance.now() < sliceEnd) nextTick(this.#poll);
    else setImmediate(this.#resume);
  }

  readonly #resume = (): void => {
    sliceEnd = performance.now() + SLICE_MS;
    this.#poll();
  };

  readonly #startSlice = (): boolean => {
    if (!this.#isPollDue) this.#resume();
    return true;
  };

  readonly #poll = (): void => {
    this.#isPollDue = false;
    if (this.#deliver(this.#isBusy)) {
      for (let count = 1; count < FRAMES_PER_POLL && header[3] === 1 && this.#deliver(false); count++);
      this.#receiver?.endBatch();
      this.#schedule();
    } else if (this.#receiver) {
      this.#sleep(this.#receiver);
    }
  };

  #sleep(receiver: Receiver): void {
    try {
      if (addon.ringSleep(this.#link)) this.#keepAlive(this.#isBusy);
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
      const outcome = addon.ringReceive(this.#link, inbox, maySpin);
      if (outcome === false) return false;
      const tensors = outcome === true ? receivedIds() : outcome;
      const end = HEADER_BYTES + header[0]!;
      if (end <= inbox.length) receiver.receive(tensors, inbox, HEADER_BYTES, end);
      else receiver.receive(tensors, addon.ringBody(this.#link), 0, header[0]!);
      return true;
    } catch (error) {
      // A stream cannot be read past a fault.
      this.#receiver = undefined;
      receiver.fail(error);
      return false;
    }
  }

  #keepAlive(isNeeded: boolean): void {
    if (isNeeded === this.#isKeepingAlive) return;
    this.#isKeepingAlive = isNeeded;
    if (isNeeded) this.#bell.ref();
    else this.#bell.unref();
  }
}
