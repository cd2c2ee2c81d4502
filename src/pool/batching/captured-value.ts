// An item that travels in a list. It is encoded at the call, before anyone knows which message will carry it.
import { CallEncoder, EarlyValue, foreignHandle, type MessageTables } from "../../bridge/call-encoder.js";
import { callbackContext } from "../../bridge/callbacks.js";
import { type Caller, Member, Reference } from "../../bridge/handles/reference.js";
import { PassedIterable } from "../../bridge/passed-iterables.js";
import { Tag } from "../../protocol.js";
import { Tensor } from "../../tensor/index.js";
import { copyOf, snapshot, type TypedArray } from "../../tensor/internal.js";
import type { Keeper, Kept, PythonClass } from "../../values/origin.js";
import type { Wire } from "../../values/tags.js";

/** Stands in a wire for an index among a message's tensors, references or classes. */
type LateIndex = (tables: MessageTables, travelling: (tensor: Tensor) => Tensor) => Wire;

function fillIn(wire: Wire | LateIndex, ...context: Parameters<LateIndex>): Wire {
  if (typeof wire === "function") return wire(...context);
  return Array.isArray(wire) ? wire.map((part) => fillIn(part, ...context)) : wire;
}

/** A value as it was at the call. Until `dispose`, it has its own copy of each tensor and its own reference to each object. */
export class CapturedValue extends CallEncoder {
  /** The worker that has the value's first handle. */
  worker: Caller | undefined;
  /** The first worker that keeps the original of a part of the value. */
  keeper: Caller | undefined;
  /** Whether Python takes items from an iterable in the value, which can therefore be sent only once. */
  hasIterable = false;
  readonly #isInPool: (keeper: Keeper) => boolean;
  readonly #wire: Wire;
  #hasLateIndexes = false;
  #tensors: Tensor[] | undefined;
  #references: Reference[] | undefined;

  constructor(value: unknown, isInPool: (keeper: Keeper) => boolean) {
    super();
    this.#isInPool = isInPool;
    try {
      this.#wire = this.encode(value, "item");
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Gives what stands for the value in a call's arguments. `travelling` gives the tensor that travels for one of the value's. */
  toArgument(travelling: (tensor: Tensor) => Tensor): EarlyValue {
    return new EarlyValue((tables) => (this.#hasLateIndexes ? fillIn(this.#wire, tables, travelling) : this.#wire));
  }

  dispose(): void {
    if (this.#tensors) for (const tensor of this.#tensors) tensor.dispose();
    if (this.#references) for (const reference of this.#references) reference.release();
  }

  registerCallback(callback: unknown): number {
    this.hasIterable ||= callback instanceof PassedIterable;
    const context = callbackContext();
    return this.#late((tables) => context.runInAsyncScope(() => tables.callback(callback)));
  }

  /** The value lies one level deep, in its batch's list. */
  protected override encodeWhole(value: unknown): Wire {
    return this.encodeValue(value, 1);
  }

  protected isFor(keeper: Keeper): boolean {
    return this.#isInPool(keeper);
  }

  protected referToKept(kept: Kept): number | undefined {
    if (!(kept instanceof Reference) || kept.isReleased || !this.isFor(kept.caller)) return undefined;
    this.keeper ??= kept.caller;
    const own = this.#share(kept);
    return this.#late((tables) => tables.kept(own));
  }

  protected referToObject(member: Member): number {
    const { reference, path } = member;
    // A released handle is about to be refused.
    if (reference.isReleased) return -1;
    if (reference.isInEveryWorker) return this.#late((tables) => tables.object(member));
    if (!this.isFor(reference.caller)) throw foreignHandle(member);
    this.worker ??= reference.caller;
    const own = new Member(this.#share(reference), path);
    return this.#late((tables) => tables.object(own));
  }

  protected override indexOfClass(type: PythonClass): number {
    return this.#late((tables) => tables.class(type));
  }

  protected override referTo(source: Tensor | TypedArray): Wire {
    const [, position] = super.referTo(source) as [number, number];
    const tensor = this.#tensors![position]!;
    return [Tag.tensor, this.#late((tables, travelling) => tables.tensor(travelling(tensor)))];
  }

  protected override capture(source: Tensor | TypedArray): Tensor {
    const copy = source instanceof Tensor ? copyOf(source) : snapshot(source);
    (this.#tensors ??= []).push(copy);
    return copy;
  }

  protected override encodeBinary(value: Buffer): Wire {
    const wire = super.encodeBinary(value);
    return Buffer.isBuffer(wire) ? Buffer.from(wire) : wire;
  }

  #share(reference: Reference): Reference {
    const own = reference.share();
    (this.#references ??= []).push(own);
    return own;
  }

  #late(index: LateIndex): number {
    this.#hasLateIndexes = true;
    // The encoder only puts an index into the wire, where `fillIn` replaces it.
    return index as unknown as number;
  }
}
