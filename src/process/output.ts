import { WriteStream, writeSync } from "node:fs";
import { Socket } from "node:net";
import { performance } from "node:perf_hooks";
import type { Writable } from "node:stream";
import { addon } from "../native/addon.js";
import type { PipeId, StandardStream } from "../native/bridge.js";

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

/** Which of this thread's own streams `target` is, if either. */
export function standardStreamOf(target: OutputTarget): StandardStream | undefined {
  return target === process.stdout ? "stdout" : target === process.stderr ? "stderr" : undefined;
}

/** The file that gets the bytes which are written to `target`, as `writeSync` takes it, if that is known. */
function fileBehind(target: OutputTarget): number | undefined {
  const standard = standardStreamOf(target);
  if (standard) return standard === "stdout" ? 1 : 2;
  // A file's stream that was given `start` keeps a position of its own.
  const isPlainFile = target instanceof WriteStream && Reflect.get(target, "start") === undefined;
  const file: unknown = isPlainFile ? Reflect.get(target, "fd") : undefined;
  return typeof file === "number" ? file : undefined;
}

/**
 * Writes straight to the file behind `target`, and returns false if that is not known. It waits for room until
 * `deadline`, on `performance`'s clock. What cannot be written is dropped.
 */
export function writePastStream(target: OutputTarget, bytes: Buffer, deadline: number): boolean {
  const file = fileBehind(target);
  if (file === undefined) return false;
  for (let done = 0; done < bytes.length;) {
    try {
      done += writeSync(file, bytes, done);
    } catch (error) {
      const isFull = error instanceof Error && "code" in error && error.code === "EAGAIN";
      if (!isFull || performance.now() > deadline) break;
      sleepSync(1);
    }
  }
  return true;
}

/** Flushes both outputs, at the cost of one system call when they are empty. They must be open, or both be closed. */
export function flushOutputs(stdout: Output, stderr: Output): void {
  if (!stdout.isOpen || !(addon.hasInput(stdout.pipe, stderr.pipe) || stdout.hasBacklog || stderr.hasBacklog)) return;
  stdout.flush();
  stderr.flush();
}

/** A pipe for a worker's stdout or stderr, whose bytes are forwarded as they arrive. It never keeps Node alive. */
export class Output {
  readonly pipe: PipeId;
  readonly #stream: Socket;
  readonly #target: OutputTarget;
  #isOpen = true;
  #tail: Buffer = Buffer.alloc(0);
  #unwritten = 0;
  #bypassDeadline: number | undefined;

  /** A process expects its writes to wait for room. A thread's must not, or the thread could not be terminated. */
  constructor(target: OutputTarget, writer: "process" | "thread") {
    this.pipe = addon.openPipe(writer === "process");
    this.#target = target;
    this.#stream = addon.openPipeStream(this.pipe, (fd) => new Socket({ fd, readable: true, writable: false })).unref();
    this.#stream.on("data", (chunk: Buffer) => this.#forward(chunk)).on("error", ignore);
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** Whether bytes have been read from the pipe but not forwarded. */
  get hasBacklog(): boolean {
    return this.#stream.readableLength > 0;
  }

  /** The last bytes that came through. */
  get tail(): string {
    return this.#tail.toString();
  }

  /** Forwards all that the worker has written so far, now. */
  flush(): void {
    while (this.hasBacklog && this.#stream.read() !== null);
    if (!this.#isOpen) return;
    const chunk = Buffer.allocUnsafe(PIPE_BYTES);
    const length = addon.readPipe(this.pipe, chunk);
    if (length > 0) this.#forward(chunk.subarray(0, length));
  }

  /** For an exiting thread, whose streams finish no more writes. From here on, bytes go straight to the target's file. */
  bypassStream(deadline: number): void {
    this.#bypassDeadline = deadline;
  }

  close(): void {
    this.flush();
    this.#isOpen = false;
    this.#stream.destroy();
    addon.closePipe(this.pipe);
  }

  #forward(chunk: Buffer): void {
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    const target = this.#target;
    if (target === "ignore" || !target.writable) return;
    if (this.#bypassDeadline !== undefined && writePastStream(target, chunk, this.#bypassDeadline)) return;
    // A slow reader slows the worker, as it would any process, rather than filling this one's memory.
    this.#unwritten += chunk.length;
    if (this.#unwritten > 16 * PIPE_BYTES) this.#stream.pause();
    target.write(chunk, (error) => {
      // Like console.log, do not crash the program because its reader has gone.
      if (error && target.listenerCount("error") === 0) target.once("error", ignore);
      this.#unwritten -= chunk.length;
      if (this.#unwritten === 0) this.#stream.resume();
    });
  }
}
