import { Writable } from "node:stream";
import { Output } from "./output.js";

/**
 * What a worker's process says about itself: one line when it is ready or cannot be, and while it is ending, one for
 * each change in what it has yet to finish.
 */
export class ReportPipe {
  /** Undefined if the process ends without one. */
  readonly first: Promise<string | undefined>;
  /** Runs for each later line. */
  onEnding: (() => void) | undefined;
  readonly #pipe: Output;
  #resolveFirst: ((line: string | undefined) => void) | undefined;
  #partialLine = "";
  #unfinished: string | undefined;

  /** Takes over `fd`. */
  constructor(fd: number) {
    this.first = new Promise((resolve) => (this.#resolveFirst = resolve));
    const write = (chunk: Buffer, _: unknown, done: () => void): void => {
      this.#take(chunk.toString());
      done();
    };
    this.#pipe = new Output(fd, new Writable({ write }));
  }

  get fd(): number {
    return this.#pipe.fd;
  }

  /** The last of the later lines. It needs no event loop. */
  unfinished(): string | undefined {
    this.#pipe.flush();
    return this.#unfinished;
  }

  close(): void {
    this.#pipe.close();
    this.#resolveFirst?.(undefined);
  }

  #take(text: string): void {
    const lines = (this.#partialLine + text).split("\n");
    this.#partialLine = lines.pop() ?? "";
    if (this.#resolveFirst && lines.length > 0) {
      this.#resolveFirst(lines.shift());
      this.#resolveFirst = undefined;
    }
    if (lines.length === 0) return;
    this.#unfinished = lines.at(-1);
    this.onEnding?.();
  }
}
