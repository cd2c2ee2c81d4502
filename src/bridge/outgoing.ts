import type { AsyncResource } from "node:async_hooks";
import type { Keeper, Kept } from "../values/origin.js";
import { CallEncoder, foreignHandle } from "./call-encoder.js";
import type { Callbacks } from "./callbacks.js";
import { type Caller, type Member, Reference } from "./handles/reference.js";

/** The tensors and references of one message to a worker. */
export class Outgoing extends CallEncoder {
  references: number[] | null = null;
  readonly #callbacks: Callbacks;
  readonly #caller: Caller;
  readonly #call: number;

  /** The message may hold only the handles that belong to `caller`. `call` is its id if it is a call, and else 0. */
  constructor(callbacks: Callbacks, caller: Caller, call: number) {
    super();
    this.#callbacks = callbacks;
    this.#caller = caller;
    this.#call = call;
  }

  /** Keeps a function, or a value that one has thrown, in this process until the worker releases it. */
  registerCallback(callback: unknown, context?: AsyncResource): number {
    return this.addReference(this.#callbacks.add(callback, this.#caller, this.#call, context));
  }

  /** Returns the index by which the message's values name the reference. */
  addReference(reference: number): number {
    return (this.references ??= []).push(reference) - 1;
  }

  /** Forgets the callbacks of a message that will not be sent. */
  abandon(): void {
    for (const reference of this.references ?? []) this.#callbacks.delete(reference);
  }

  protected isFor(keeper: Keeper): boolean {
    return keeper === this.#caller;
  }

  protected referToKept(kept: Kept): number | undefined {
    const isHere = kept instanceof Reference && this.isFor(kept.caller) && !kept.isReleased;
    return isHere ? this.addReference(kept.id) : undefined;
  }

  protected referToObject(member: Member): number {
    if (member.reference.caller !== this.#caller) throw foreignHandle(member);
    return this.addReference(member.reference.id);
  }
}
