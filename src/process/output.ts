import { readSync } from "node:fs";
import { Socket } from "node:net";
import type { Writable } from "node:stream";
import { addon } from "../native/addon.js";

/** Where a worker's stdout or stderr goes. */
export type OutputTarget = Writable | "ignore";

const TAIL_BYTES = 16 * 1024;
/** A pipe's capacity, so one read takes all that was written before a given moment. */
const PIPE_BYTES = 64 * 1024;

function ignore(): void {}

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

  close(): void {
    this.flush();
    this.#fd = -1;
    this.#pipe.destroy();
  }

  #forward(chunk: Buffer): void {
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    const target = this.#target;
    if (target === "ignore" || !target.writable) return;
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
