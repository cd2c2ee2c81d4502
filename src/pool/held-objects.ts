import { performance } from "node:perf_hooks";
import type { Stream } from "../bridge/handles/stream.js";

/** A stream that nobody has begun to read by this age is not waited for. */
const UNREAD_MS = 1000;

interface Reading {
  usedAt: number;
  hasReader: boolean;
}

/** The handles that a pool's users have in one worker. One of an iterator is a stream, and counts only until its end. */
export class HeldObjects {
  readonly #objects = new Set<number>();
  readonly #streams = new Map<Stream, Reading>();
  readonly #onStreamEnd: () => void;

  constructor(onStreamEnd: () => void) {
    this.#onStreamEnd = onStreamEnd;
  }

  get size(): number {
    return this.#objects.size + this.#streams.size;
  }

  get streams(): number {
    return this.#streams.size;
  }

  add(id: number, stream: Stream | undefined): void {
    if (!stream) return void this.#objects.add(id);
    this.#streams.set(stream, { usedAt: performance.now(), hasReader: false });
    stream.onEnd = () => {
      this.#streams.delete(stream);
      this.#onStreamEnd();
    };
  }

  delete(id: number): void {
    this.#objects.delete(id);
  }

  noteStep(stream: Stream): void {
    if (this.#streams.has(stream)) this.#streams.set(stream, { usedAt: performance.now(), hasReader: true });
  }

  /** Whether any stream may yet be read to its end. A reader that has paused for `patience` milliseconds has left. */
  isBeingRead(patience: number): boolean {
    const now = performance.now();
    for (const { usedAt, hasReader } of this.#streams.values()) {
      if (now - usedAt < (hasReader ? patience : UNREAD_MS)) return true;
    }
    return false;
  }
}
