import type { AsyncResource } from "node:async_hooks";
import { CallEncoder } from "../bridge/call-encoder.js";
import { callbackContext } from "../bridge/callbacks.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { type Member, Reference } from "../bridge/handles/reference.js";
import type { Call } from "../bridge/messages.js";
import type { Outgoing } from "../bridge/outgoing.js";
import { PassedIterable } from "../bridge/passed-iterables.js";
import { addon } from "../native/addon.js";
import { keep, Tensor } from "../tensor/index.js";
import { idOf, retain, snapshot, type TypedArray } from "../tensor/internal.js";
import type { Keeper, Kept } from "../values/origin.js";
import type { Wire } from "../values/tags.js";

/**
 * A call as it was when it was made, which can be sent to any worker and as often as needed. Until `dispose`, it has
 * its own references to the tensors and handles in it.
 */
export class EncodedCall extends CallEncoder {
  /** The objects that workers keep for the call's values. The call can run without them, unlike its handles. */
  readonly kept = new Set<Reference>();
  readonly #isInPool: (keeper: Keeper) => boolean;
  readonly #checkHandle: (member: Member) => void;
  readonly #message: Call;
  /** `isCopy` marks a copy that this call made. Python's writes to such a tensor must not reach a later attempt. */
  readonly #tensors: { tensor: Tensor; isCopy: boolean }[] = [];
  readonly #referents: (Reference | { callback: unknown; context: AsyncResource })[] = [];
  #owners = 1;
  #isShared = false;

  /** `checkHandle` sees each handle, and throws a `BadValue` to refuse it. */
  constructor(
    target: string | Member,
    args: readonly unknown[],
    options: RequestOptions | undefined,
    isInPool: (keeper: Keeper) => boolean,
    checkHandle: (member: Member) => void,
  ) {
    super();
    this.#isInPool = isInPool;
    this.#checkHandle = checkHandle;
    try {
      this.#message = this.encodeCall(0, 0, target, args, options);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /**
   * Fills `outgoing`, which must be empty, and returns the message. `idOfHandle` gives a reference's id in that worker,
   * or 0 for a kept object of another.
   */
  toMessage(
    outgoing: Outgoing,
    id: number,
    within: number,
    idOfHandle: (reference: Reference) => number,
    mayRunAgain: boolean,
  ): Call {
    for (const referent of this.#referents) {
      if (referent instanceof Reference) outgoing.addReference(idOfHandle(referent));
      else outgoing.registerCallback(referent.callback, referent.context);
    }
    for (const { tensor, isCopy } of this.#tensors) {
      outgoing.encode(
        isCopy && (mayRunAgain || this.#isShared) ? outgoing.own(keep(tensor.clone())) : tensor,
        "a tensor",
      );
    }
    return { ...this.#message, id, within };
  }

  /** Adds an owner, for a call that runs in several workers. Each owner calls `dispose`. */
  share(): this {
    this.#owners++;
    this.#isShared = true;
    return this;
  }

  /**
   * Takes copies of the shared tensors that no worker goes on sharing. Their owner may now reuse them, and a worker that
   * gets the call later must see what the others saw.
   */
  detachTensors(isStillShared: (tensor: number) => boolean): void {
    for (const entry of this.#tensors) {
      const { tensor, isCopy } = entry;
      if (isCopy || !tensor.isShared || isStillShared(idOf(tensor))) continue;
      entry.tensor = keep(tensor.clone());
      entry.isCopy = true;
      tensor.dispose();
    }
  }

  /** Whether the call has a function or an iterable in it. */
  get hasCallbacks(): boolean {
    return this.#referents.some((each) => "callback" in each);
  }

  get hasIterable(): boolean {
    return this.#referents.some((each) => "callback" in each && each.callback instanceof PassedIterable);
  }

  /** Whether Python has taken items from one of the call's iterables, so that the call cannot run again as it was made. */
  get hasUsedIterable(): boolean {
    return this.#referents.some(
      (each) => "callback" in each && each.callback instanceof PassedIterable && each.callback.isUsed,
    );
  }

  dispose(): void {
    if (--this.#owners > 0) return;
    for (const { tensor } of this.#tensors.splice(0)) tensor.dispose();
    for (const referent of this.#referents.splice(0)) if (referent instanceof Reference) referent.unpin();
  }

  registerCallback(callback: unknown): number {
    return this.#referents.push({ callback, context: callbackContext() }) - 1;
  }

  protected isFor(keeper: Keeper): boolean {
    return this.#isInPool(keeper);
  }

  protected referToKept(kept: Kept): number | undefined {
    if (!(kept instanceof Reference) || kept.isReleased || !this.isFor(kept.caller)) return undefined;
    kept.pin();
    this.kept.add(kept);
    return this.#referents.push(kept) - 1;
  }

  protected referToObject(member: Member): number {
    this.#checkHandle(member);
    // A released handle is about to be refused, and unpinning it would release it twice.
    if (member.reference.isReleased) return -1;
    member.reference.pin();
    return this.#referents.push(member.reference) - 1;
  }

  protected override encodeBinary(value: Buffer): Wire {
    const wire = super.encodeBinary(value);
    return Buffer.isBuffer(wire) ? Buffer.from(wire) : wire;
  }

  protected override capture(source: Tensor | TypedArray): Tensor {
    const isTensor = source instanceof Tensor;
    const isCopy = !(isTensor && (source.isShared || addon.tensorIsUnchangedFile(idOf(source))));
    const tensor = isTensor ? (isCopy ? keep(source.clone()) : retain(source)) : snapshot(source);
    this.#tensors.push({ tensor, isCopy });
    return tensor;
  }
}
