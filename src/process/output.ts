import { readSync, WriteStream, writeSync } from "node:fs";
import { Socket } from "node:net";
import { performance } from "node:perf_hooks";
import type { Writable } from "node:stream";
import { addon } from "../native/addon.js";

/** Where a worker's stdout or stderr goes. */
export type OutputTarget = Writable | "ignore";

const TAIL_BYTES = 16 * 1024;
/** A pipe's capacity, so one read takes all that was written before a given moment. */
const PIPE_BYTES = 64 * 1024;

const neverNotified = new Int32Array(new SharedArrayBuffer(4));

function ignore(): void {}

export function sleepSync(milliseconds: number): void {
  Atomics.wait(neverNotified, 0, 0, milliseconds);
}

/** Waits for room until `deadline`, on `performance`'s clock. What cannot be written is dropped. */
export function writeFully(fd: number, bytes: Buffer, deadline: number): void {
  for (let done = 0; done < bytes.length;) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      const isFull = error instanceof Error && "code" in error && error.code === "EAGAIN";
      if (!isFull || performance.now() > deadline) return;
      sleepSync(1);
    }
  }
}

/** 1 or 2 for this thread's own streams, and otherwise -1. */
export function standardDescriptorOf(target: OutputTarget): number {
  return target === process.stdout ? 1 : target === process.stderr ? 2 : -1;
}

/** Where the bytes that are written to `target` go, or -1 if that is unknown. */
function descriptorOf(target: OutputTarget): number {
  // A file's stream that was given `start` keeps a position of its own.
  const isPlainFile = target instanceof WriteStream && Reflect.get(target, "start") === undefined;
  const fd: unknown = isPlainFile ? Reflect.get(target, "fd") : undefined;
  return typeof fd === "number" ? fd : standardDescriptorOf(target);
}

/** Flushes both, at the cost of one system call when they are empty. */
export function flushOutputs(stdout: Output, stderr: Output): void {
  if (!addon.hasInput(stdout.fd, stderr.fd) && !stdout.hasBacklog && !stderr.hasBacklog) return;
  stdout.flush();
  stderr.flush();
}

/** Forwards one of a worker's output pipes as the bytes arrive. It never keeps Node alive. */
export class Output {
  readonly #pipe: Socket;
  readonly #target: OutputTarget;
  #fd: number;
  #tail: Buffer = Buffer.alloc(0);
  #unwritten = 0;
  #bypass: { fd: number; deadline: number } | undefined;

  /** Takes over `fd`. */
  constructor(fd: number, target: OutputTarget) {
    this.#fd = fd;
    this.#target = target;
    this.#pipe = new Socket({ fd, readable: true, writable: false }).unref();
    this.#pipe.on("data", (chunk: Buffer) => this.#forward(chunk));
    // The number may name another file soon after either of these.
    for (const event of ["end", "error"]) this.#pipe.on(event, () => (this.#fd = -1));
  }

  /** -1 once the pipe has closed. */
  get fd(): number {
    return this.#fd;
  }

  /** Whether bytes have been read from the pipe but not forwarded. */
  get hasBacklog(): boolean {
    return this.#pipe.readableLength > 0;
  }

  /** The last bytes that came through. */
  get tail(): string {
    return this.#tail.toString();
  }

  /** Forwards all that the worker has written so far, now. */
  flush(): void {
    while (this.hasBacklog && this.#pipe.read() !== null);
    if (this.#fd < 0) return;
    const chunk = Buffer.allocUnsafe(PIPE_BYTES);
    let length = 0;
    try {
      length = readSync(this.#fd, chunk);
    } catch {
      // EAGAIN: there is nothing.
    }
    if (length > 0) this.#forward(chunk.subarray(0, length));
  }

  /** For an exiting thread, whose streams finish no more writes. From here on it writes straight to their descriptor. */
  bypassStream(deadline: number): void {
    const fd = descriptorOf(this.#target);
    if (fd >= 0) this.#bypass = { fd, deadline };
  }

  close(): void {
    this.flush();
    this.#fd = -1;
    this.#pipe.destroy();
  }

  #forward(chunk: Buffer): void {
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    const target = this.#target;
    if (target === "ignore" || !target.writable) return;
    if (this.#bypass) return writeFully(this.#bypass.fd, chunk, this.#bypass.deadline);
    // A slow reader slows the worker, as it would any process, rather than filling this one's memory.
    this.#unwritten += chunk.length;
    if (this.#unwritten > 16 * PIPE_BYTES) this.#pipe.pause();
    target.write(chunk, (error) => {
      // Like console.log, do not crash the program because its reader has gone.
      if (error && target.listenerCount("error") === 0) target.once("error", ignore);
      this.#unwritten -= chunk.length;
      if (this.#unwritten === 0) this.#pipe.resume();
    });
  }
}
