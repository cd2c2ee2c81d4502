// What a handle stands for, and what takes its calls.
import { inNextSlice, inSlice, isSliceOver } from "../../event-loop.js";
import { LinkedList } from "../../linked-list.js";
import type { CallOptions, RequestOptions } from "../calls/options.js";
import type { Stream } from "./stream.js";

/** Takes the calls that are made on handles. A handle's caller is its worker's caller, or else a part of a pool. */
export interface Caller {
  readonly isOpen: boolean;
  call(target: string | Member, args: readonly unknown[], options?: RequestOptions): Promise<unknown>;
  /** Learns of each new handle that belongs to this caller. An iterator that is no file or other manager comes with its stream. */
  track?(reference: number, label: string, stream: Stream | undefined): void;
  release(references: number[]): void;
  /** Resolves once the worker has taken all that it was sent, for a caller whose calls may go to another. */
  catchUp?(): Promise<unknown>;
  /** In a pool, whether the worker has this call before its turn, so that the call still counts as waiting in the pool. */
  hasSentAhead?(id: number): boolean;
  /** The targets of the calls that wait in the pool, and cannot start while this caller's worker is stalled. */
  waitingTargets?(): (string | Member)[];
}

let created = 0;
let collected = 0;

/** An object in a worker, which one or more references share. */
interface Held {
  readonly caller: Caller;
  readonly id: number;
  readonly stream: Stream | undefined;
  /** How many of the references have not been released. */
  references: number;
  pins: number;
  onUnpinned?: (() => void) | undefined;
}

function dropReference(held: Held): void {
  if (--held.references > 0) return;
  held.stream?.release();
  if (held.pins === 0) held.caller.release([held.id]);
}

/** V8 reports all that one collection has found in one turn of the event loop, so the releases wait here for their slices. */
const unreleased = new LinkedList<Held>();

function releaseForgotten(): void {
  do {
    collected++;
    dropReference(unreleased.shift()!);
  } while (unreleased.size > 0 && !isSliceOver());
  if (unreleased.size > 0) inNextSlice(releaseForgotten);
}

const forgotten = new FinalizationRegistry<Held>((reference) => {
  unreleased.add(reference);
  if (unreleased.size === 1) inSlice(releaseForgotten);
});

/** How many handles, of all workers, the garbage collector has released. */
export function forgottenCount(): number {
  return collected;
}

/** How many references, of all workers, have been made. */
export function referenceCount(): number {
  return created;
}

/** An object that a worker keeps for this process. The object's handle and each of its members share one reference. */
export class Reference {
  readonly caller: Caller;
  readonly id: number;
  readonly label: string;
  readonly iterability: number;
  /** Only an iterator has a stream. */
  readonly stream: Stream | undefined;
  /** The signal, timeout and priority of the call that returned an iterator, which its steps inherit. */
  stepOptions: CallOptions | undefined;
  /**
   * What stays in Python, of the results that come through this object. A module that was imported with
   * `result: "handle"` keeps its calls' whole results, and each handle that comes from it keeps the arrays.
   */
  keeps: "results" | "arrays" | undefined;
  /** The value of `referenceCount` once this reference had been made. */
  readonly serial = ++created;
  /** Whether the object is a context manager with nothing to close, and no message has referred to it yet. */
  isUnusedManager = false;
  /** Whether the object is a context manager that can be closed, such as a file. */
  isClosable = false;
  isReleased = false;
  readonly #held: Held;

  constructor(caller: Caller, id: number, label: string, iterability: number, stream?: Stream, held?: Held) {
    this.caller = caller;
    this.id = id;
    this.label = label;
    this.iterability = iterability;
    this.stream = stream;
    this.#held = held ?? { caller, id, stream, references: 0, pins: 0 };
    this.#held.references++;
    forgotten.register(this, this.#held, this);
  }

  /** Makes another reference to the object, with a lifetime of its own. This one must not have been released. */
  share(): Reference {
    const other = new Reference(this.caller, this.id, this.label, this.iterability, this.stream, this.#held);
    other.isUnusedManager = this.isUnusedManager;
    other.isClosable = this.isClosable;
    return other;
  }

  /** Whether each worker of a pool has an object of its own for this reference. */
  get isInEveryWorker(): boolean {
    return false;
  }

  /** Puts off the worker's freeing of the object until `unpin`, for the sake of a call that has yet to be sent. */
  pin(): void {
    this.#held.pins++;
  }

  unpin(): void {
    const held = this.#held;
    if (--held.pins > 0 || held.references > 0) return;
    this.caller.release([this.id]);
    held.onUnpinned?.();
  }

  /** Resolves once no call puts off the freeing of a released object. Call it once. */
  async unpinned(): Promise<void> {
    const held = this.#held;
    if (held.pins > 0 && held.references === 0) await new Promise<void>((resolve) => (held.onUnpinned = resolve));
  }

  release(): void {
    if (this.isReleased) return;
    this.isReleased = true;
    forgotten.unregister(this);
    dropReference(this.#held);
  }
}

/** A chain of attributes from a reference, which Python follows only when it is used. An empty chain is the handle itself. */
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

/** The name by which an error refers to a call. */
export function nameOfTarget(target: string | Member): string {
  if (typeof target !== "string") return target.name;
  if (target === "@next") return "the iterator's next step";
  return target.startsWith("@") ? `the ${target.slice(1)} request` : target;
}
