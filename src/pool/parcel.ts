import type { AsyncResource } from "node:async_hooks";
import { callbackContext } from "../bridge/callbacks.js";
import type { RequestOptions } from "../bridge/options.js";
import { CallEncoder, type Outgoing } from "../bridge/outgoing.js";
import { type Member, Reference } from "../bridge/reference.js";
import { addon } from "../native/addon.js";
import { keep, Tensor } from "../tensor/index.js";
import { idOf, retain, snapshot, type TypedArray } from "../tensor/internal.js";
import type { Wire } from "../values/tags.js";

/**
 * A call as it was when it was made, for whichever worker takes it, and as often as needed. Until `dispose`, it has
 * its own references to the tensors and handles in it.
 */
export class Parcel extends CallEncoder {
  readonly #admit: (member: Member) => void;
  readonly #fields: Wire[];
  /** `isCopy` means that Python's writes to it must not reach a later attempt. */
  readonly #tensors: { tensor: Tensor; isCopy: boolean }[] = [];
  readonly #referents: (Reference | { callback: unknown; context: AsyncResource })[] = [];

  /** `admit` sees each handle, and throws a `BadValue` to refuse it. */
  constructor(
    target: string | Member,
    args: readonly unknown[],
    options: RequestOptions | undefined,
    admit: (member: Member) => void,
  ) {
    super();
    this.#admit = admit;
    try {
      this.#fields = this.call(0, target, args, options);
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Fills `outgoing`, which must be empty, and returns the fields of the CALL. */
  unpack(outgoing: Outgoing, within: number, idIn: (reference: Reference) => number, mayRunAgain: boolean): Wire[] {
    for (const referent of this.#referents) {
      if (referent instanceof Reference) outgoing.refer(idIn(referent));
      else outgoing.lend(referent.callback, referent.context);
    }
    for (const { tensor, isCopy } of this.#tensors) {
      outgoing.encode(isCopy && mayRunAgain ? outgoing.own(keep(tensor.clone())) : tensor, "a tensor");
    }
    return this.#fields.with(0, within);
  }

  dispose(): void {
    for (const { tensor } of this.#tensors.splice(0)) tensor.dispose();
    for (const referent of this.#referents.splice(0)) if (referent instanceof Reference) referent.letGo();
  }

  lend(callback: unknown): number {
    return this.#referents.push({ callback, context: callbackContext() }) - 1;
  }

  protected referToObject(member: Member): number {
    this.#admit(member);
    // A released one is about to be refused, and letting go of it would release it twice.
    if (member.reference.isReleased) return -1;
    member.reference.hold();
    return this.#referents.push(member.reference) - 1;
  }

  protected override encodeValue(value: unknown, depth: number): Wire {
    const wire = super.encodeValue(value, depth);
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
