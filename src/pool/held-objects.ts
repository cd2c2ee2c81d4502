import { performance } from "node:perf_hooks";
import { GENERATORS } from "../bridge/handles/iterate.js";
import type { Stream } from "../bridge/handles/stream.js";

/** How long a stream that nobody has begun to read is waited for. */
const UNREAD_MS = 1000;

interface Reading {
  usedAt: number;
  hasReader: boolean;
}

/** The handles that a pool's users have in one worker. One of an iterator is a stream until its end. */
export class HeldObjects {
  readonly #objects = new Set<number>();
  readonly #streams = new Map<Stream, Reading>();
  readonly #onStreamEnd: () => void;
  /** The stream that was last found to be read. Asking it first saves going through those that nobody reads. */
  #active: Stream | undefined;

  constructor(onStreamEnd: () => void) {
    this.#onStreamEnd = onStreamEnd;
  }

  get size(): number {
    return this.#objects.size + this.#streams.size;
  }

  get streams(): number {
    return this.#streams.size;
  }

  add(id: number, label: string, stream: Stream | undefined): void {
    if (!stream) return void this.#objects.add(id);
    this.#streams.set(stream, { usedAt: performance.now(), hasReader: false });
    stream.onEnd = () => {
      this.#streams.delete(stream);
      // Any other iterator, such as a database's cursor, may be used again.
      if (!GENERATORS.has(label)) this.#objects.add(id);
      this.#onStreamEnd();
    };
  }

  delete(id: number): void {
    this.#objects.delete(id);
  }

  noteStep(stream: Stream): void {
    if (this.#streams.has(stream)) this.#streams.set(stream, { usedAt: performance.now(), hasReader: true });
  }

  /** Whether any stream may yet be read to its end. A reader that has paused for `patience` milliseconds, from `since` on, has left. */
  isBeingRead(patience: number, since: number): boolean {
    const now = performance.now();
    const isRead = (stream: Stream | undefined): boolean => {
      const reading = stream && this.#streams.get(stream);
      return !!reading && now - Math.max(reading.usedAt, since) < (reading.hasReader ? patience : UNREAD_MS);
    };
    if (!isRead(this.#active)) this.#active = [...this.#streams.keys()].findLast(isRead);
    return this.#active !== undefined;
  }
}
