import { performance } from "node:perf_hooks";

/** A stream that nobody has begun to read by this age is not waited for. */
const UNREAD_MS = 1000;

interface Stream {
  usedAt: number;
  hasReader: boolean;
}

/** The handles that a pool's users have in one worker. One of an iterator is a stream, and counts only until its end. */
export class HeldObjects {
  readonly #objects = new Set<number>();
  readonly #streams = new Map<number, Stream>();

  get size(): number {
    return this.#objects.size + this.#streams.size;
  }

  get streams(): number {
    return this.#streams.size;
  }

  add(id: number, isStream: boolean): void {
    if (isStream) this.#streams.set(id, { usedAt: performance.now(), hasReader: false });
    else this.#objects.add(id);
  }

  delete(id: number): void {
    if (!this.#objects.delete(id)) this.#streams.delete(id);
  }

  noteStep(id: number, hasEnded: boolean): void {
    const stream = this.#streams.get(id);
    if (!stream) return;
    if (hasEnded) this.#streams.delete(id);
    stream.usedAt = performance.now();
    stream.hasReader = true;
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
