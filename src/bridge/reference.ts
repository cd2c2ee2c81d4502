// What a handle stands for, and who takes its calls.
import type { CallOptions, RequestOptions } from "./options.js";

/** Takes the calls of a worker's methods and of handles. */
export interface Caller {
  pid?: number | undefined;
  readonly isOpen: boolean;
  call(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown>;
  /** Learns of each new handle. */
  track?(reference: number): void;
  release(references: number[]): void;
}

let collected = 0;

const forgotten = new FinalizationRegistry<{ session: Caller; id: number }>(({ session, id }) => {
  collected++;
  session.release([id]);
});

/** How many handles, of all workers, the garbage collector has released. */
export function forgottenCount(): number {
  return collected;
}

/** An object that a worker keeps for this process. Its handle and each of its members refer to this. */
export class Reference {
  readonly session: Caller;
  readonly id: number;
  readonly label: string;
  readonly iterability: number;
  /** The signal and timeout of the call that returned an iterator, which its steps inherit. */
  stepOptions: CallOptions | undefined;
  isReleased = false;
  #holds = 0;

  constructor(session: Caller, id: number, label: string, iterability: number) {
    this.session = session;
    this.id = id;
    this.label = label;
    this.iterability = iterability;
    forgotten.register(this, { session, id }, this);
    session.track?.(id);
  }

  /** Puts off the worker's freeing of the object until `letGo`, for a call that has yet to be sent. */
  hold(): void {
    this.#holds++;
  }

  letGo(): void {
    if (--this.#holds === 0 && this.isReleased) this.session.release([this.id]);
  }

  release(): void {
    if (this.isReleased) return;
    this.isReleased = true;
    forgotten.unregister(this);
    if (this.#holds === 0) this.session.release([this.id]);
  }
}

/** A chain of attributes from a reference, which Python follows only when it is used. An empty one is the handle. */
export class Member {
  readonly reference: Reference;
  readonly path: readonly string[];

  constructor(reference: Reference, path: readonly string[]) {
    this.reference = reference;
    this.path = path;
  }

  get name(): string {
    return [this.reference.label.replace(/^module /, ""), ...this.path].join(".");
  }

  toString(): string {
    if (this.path.length > 0) return `[Python member ${this.name}]`;
    return `[Python ${this.reference.label}${this.reference.isReleased ? " (released)" : ""}]`;
  }
}
