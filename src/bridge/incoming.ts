import { decode } from "../codec/decode.js";
import type { Referents } from "../codec/referents.js";
import { addon } from "../native/addon.js";
import type { ReceivedTensors } from "../native/bridge.js";
import { Iterability } from "../protocol.js";
import { dispose, type Tensor } from "../tensor/index.js";
import { adopt, type Scope } from "../tensor/internal.js";
import type { Callbacks } from "./callbacks.js";
import type { RequestOptions } from "./calls/options.js";
import { toProxy } from "./handles/proxy.js";
import { type Caller, Member, Reference } from "./handles/reference.js";
import { Stream, type StreamHost } from "./handles/stream.js";
import { NO_REFERENCES } from "./messages.js";

type Limits = Pick<RequestOptions, "signal" | "timeout" | "priority" | "handlesKeepArrays">;

const NO_TENSORS: readonly number[] = [];

/** The tensors and references of one message from a worker. Whatever no value claims is released by `finish`. */
export class Incoming implements Referents {
  references = NO_REFERENCES;
  readonly #host: StreamHost;
  readonly #callbacks: Callbacks;
  /** The error for a bad tensor record, which fails any value that is decoded. */
  readonly #refusal: Error | undefined;
  readonly #tensorIds: readonly number[];
  readonly #tensors: (Tensor | undefined)[] = [];
  readonly #handles: (Disposable | undefined)[] = [];
  #kept: (Reference | undefined)[] | undefined;
  #caller!: Caller;
  #limits: Limits | undefined;

  constructor(host: StreamHost, callbacks: Callbacks, tensors: ReceivedTensors) {
    this.#host = host;
    this.#callbacks = callbacks;
    this.#refusal = tensors instanceof Error ? tensors : undefined;
    this.#tensorIds = Array.isArray(tensors) ? tensors : NO_TENSORS;
  }

  /**
   * Decodes one value. Its handles belong to `caller`, and they and its tensors join `scope`. `limits` are those of the
   * call that is being answered, which an iterator's steps inherit.
   */
  decode(wire: unknown, name: string, caller: Caller, scope?: Scope, limits?: Limits): unknown {
    if (this.#refusal) throw this.#refusal;
    this.#caller = caller;
    this.#limits = limits;
    let value: unknown;
    try {
      value = decode(wire, this, name);
    } catch (error) {
      dispose([this.#tensors, this.#handles]);
      for (const reference of this.#kept ?? []) reference?.release();
      throw error;
    }
    if (scope) for (const item of [...this.#tensors, ...this.#handles]) if (item) scope.track(item);
    return value;
  }

  /** The size of the tensors that have been decoded. */
  get tensorBytes(): number {
    return this.#tensors.reduce((total, tensor) => total + (tensor?.byteLength ?? 0), 0);
  }

  finish(session: Pick<Caller, "release">): void {
    const ids = this.#tensorIds;
    for (let i = 0; i < ids.length; i++) if (!this.#tensors[i]) addon.tensorRelease(ids[i]!);
    if (this.references.length === 0) return;
    const unclaimed = this.references.filter(
      (reference, index) => reference > 0 && !this.#handles[index] && !this.#kept?.[index],
    );
    if (unclaimed.length > 0) session.release(unclaimed);
  }

  tensor(index: number): Tensor | undefined {
    const id = this.#tensorIds[index];
    return id === undefined ? undefined : (this.#tensors[index] ??= adopt(id));
  }

  handle(index: number, label: string, iterability: number, isForEntering: boolean | undefined): unknown {
    const id = this.references[index];
    if (id === undefined || !(id > 0)) return undefined;
    return (this.#handles[index] ??= this.#createHandle(id, label, iterability, isForEntering));
  }

  kept(index: number): Reference | undefined {
    const id = this.references[index];
    if (id === undefined || !(id > 0)) return undefined;
    return ((this.#kept ??= [])[index] ??= new Reference(this.#caller, id, "object", Iterability.none));
  }

  function(index: number): unknown {
    return this.#callbacks.get(this.references[index] ?? 0);
  }

  #createHandle(id: number, label: string, iterability: number, isForEntering: boolean | undefined): Disposable {
    const stream = iterability === Iterability.iterator ? new Stream(this.#host, id, this.#limits?.signal) : undefined;
    const reference = new Reference(this.#caller, id, label, iterability, stream);
    this.#caller.track?.(id, label, isForEntering === undefined ? stream : undefined);
    reference.isUnusedManager = isForEntering === true;
    reference.isClosable = isForEntering === false;
    if (this.#limits?.handlesKeepArrays) reference.keeps = "arrays";
    if (stream && this.#limits) {
      const { signal, timeout, priority } = this.#limits;
      reference.stepOptions = { signal, timeout, priority };
    }
    return toProxy(new Member(reference, []));
  }
}
