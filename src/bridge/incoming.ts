import { decode, type Referents } from "../codec/decode.js";
import { addon } from "../native/addon.js";
import type { ReceivedTensors } from "../native/bridge.js";
import type { Tensor } from "../tensor/index.js";
import { adopt, type Scope } from "../tensor/internal.js";
import type { Correspondent } from "./correspondent.js";
import { toProxy } from "./handle.js";
import type { CallOptions } from "./options.js";
import { Iterability } from "../protocol.js";
import { Member, Reference } from "./reference.js";

type Limits = Pick<CallOptions, "signal" | "timeout">;

const NONE: readonly number[] = [];

/** The tensors and references of one message from a worker. Whatever no value claims is released by `finish`. */
export class Incoming implements Referents {
  readonly #session: Correspondent;
  readonly #refusal: Error | undefined;
  readonly #tensorIds: readonly number[];
  #references: readonly number[] = NONE;
  readonly #tensors: (Tensor | undefined)[] = [];
  readonly #handles: (Disposable | undefined)[] = [];
  #options: Limits | undefined;

  constructor(session: Correspondent, tensors: ReceivedTensors) {
    this.#session = session;
    this.#refusal = tensors instanceof Error ? tensors : undefined;
    this.#tensorIds = Array.isArray(tensors) ? tensors : NONE;
  }

  setReferences(references: unknown): void {
    if (Array.isArray(references)) this.#references = references.map(Number);
  }

  /** What it makes belongs to `scope`. `options` are those of the call that is being answered. */
  decode(wire: unknown, name: string, scope?: Scope, options?: Limits): unknown {
    if (this.#refusal) throw this.#refusal;
    this.#options = options;
    let value: unknown;
    try {
      value = decode(wire, this, name);
    } catch (error) {
      for (const item of [...this.#tensors, ...this.#handles]) item?.[Symbol.dispose]();
      throw error;
    }
    if (scope) for (const item of [...this.#tensors, ...this.#handles]) if (item) scope.track(item);
    return value;
  }

  /** The size of the tensors that have been decoded. */
  get tensorBytes(): number {
    return this.#tensors.reduce((total, tensor) => total + (tensor?.byteLength ?? 0), 0);
  }

  finish(): void {
    const ids = this.#tensorIds;
    for (let i = 0; i < ids.length; i++) if (!this.#tensors[i]) addon.tensorRelease(ids[i]!);
    if (this.#references.length === 0) return;
    const unclaimed = this.#references.filter((reference, index) => reference > 0 && !this.#handles[index]);
    if (unclaimed.length > 0) this.#session.release(unclaimed);
  }

  tensor(index: number): Tensor | undefined {
    const id = this.#tensorIds[index];
    return id === undefined ? undefined : (this.#tensors[index] ??= adopt(id));
  }

  handle(index: number, label: string, iterability: number): unknown {
    const id = this.#references[index];
    if (id === undefined || !(id > 0)) return undefined;
    return (this.#handles[index] ??= this.#createHandle(id, label, iterability));
  }

  function(index: number): unknown {
    return this.#session.callbacks.get(this.#references[index] ?? 0);
  }

  #createHandle(id: number, label: string, iterability: number): Disposable {
    const reference = new Reference(this.#session.caller, id, label, iterability);
    if (iterability === Iterability.iterator && this.#options) {
      reference.stepOptions = { signal: this.#options.signal, timeout: this.#options.timeout };
    }
    return toProxy(new Member(reference, []));
  }
}
