import { MessageEncoder } from "../codec/message-encoder.js";
import { BadValue } from "../codec/path.js";
import { Kind, Tag } from "../protocol.js";
import type { Tensor } from "../tensor/index.js";
import type { Kept, PythonClass } from "../values/origin.js";
import type { Wire } from "../values/tags.js";
import { identityOf } from "./callbacks.js";
import { keywordEntries, type Keywords } from "./calls/keywords.js";
import { mayBeCancelled, type RequestOptions } from "./calls/options.js";
import { memberOf } from "./handles/proxy.js";
import type { Member } from "./handles/reference.js";
import type { Stream } from "./handles/stream.js";
import type { Call } from "./messages.js";
import { isIterable, PassedIterable } from "./passed-iterables.js";

/** Enters what a value refers to in the tables of one message. Each method returns the index there. */
export interface MessageTables {
  tensor(tensor: Tensor): Wire;
  object(member: Member): Wire;
  callback(callback: unknown): Wire;
  kept(kept: Kept): Wire;
  class(type: PythonClass): Wire;
}

/** A value that was encoded before its message existed, and lacks only its indexes in that message. */
export class EarlyValue {
  readonly toWire: (tables: MessageTables) => Wire;

  constructor(toWire: (tables: MessageTables) => Wire) {
    this.toWire = toWire;
  }
}

/** Encodes calls, handles and callbacks. Each abstract method returns an index among the message's references. */
export abstract class CallEncoder extends MessageEncoder {
  #stepped: Stream | undefined;
  #tables: MessageTables | undefined;

  protected abstract referToObject(member: Member): number;
  abstract registerCallback(callback: unknown): number;

  encodeCall(
    id: number,
    within: number,
    target: string | Member,
    args: readonly unknown[],
    options: RequestOptions | undefined,
  ): Call {
    this.#stepped = options?.stream;
    return {
      kind: Kind.call,
      id,
      within,
      target: typeof target === "string" ? target : this.#target(target),
      args: args.length === 0 ? [] : this.encodeEach(args, "args"),
      kwargs: options?.kwargs ? this.#keywords(options.kwargs) : null,
      arrays: options?.arrays ?? null,
      form: options?.result ?? null,
      mayCancel: options !== undefined && mayBeCancelled(options),
    };
  }

  protected override encodeFunction(value: object): Wire {
    const member = memberOf(value);
    if (member) {
      const { stream } = member.reference;
      if (stream && stream !== this.#stepped) stream.isPassedOn = true;
      return this.#member(member);
    }
    const name = "name" in value && typeof value.name === "string" ? value.name.toWellFormed() : "";
    return [Tag.function, this.registerCallback(value), identityOf(value), name || "anonymous"];
  }

  protected override encodeOther(value: object, depth: number): Wire | undefined {
    if (value instanceof EarlyValue) return value.toWire((this.#tables ??= this.#makeTables()));
    const wire = super.encodeOther(value, depth);
    if (wire !== undefined || !(value instanceof PassedIterable || isIterable(value))) return wire;
    const passed = value instanceof PassedIterable ? value : new PassedIterable(value);
    return [Tag.iterator, this.registerCallback(passed), passed.name, passed.isRepeatable];
  }

  #makeTables(): MessageTables {
    return {
      tensor: (tensor) => (this.referTo(tensor) as Wire[])[1]!,
      object: (member) => this.referToObject(member),
      callback: (callback) => this.registerCallback(callback),
      kept: (kept) => this.referToKept(kept) ?? null,
      class: (type) => this.indexOfClass(type),
    };
  }

  #target(member: Member): Wire {
    try {
      return this.#member(member);
    } catch (error) {
      throw BadValue.explain(error, "call", member.name);
    }
  }

  #member(member: Member): Wire {
    const { reference, path } = member;
    reference.isUnusedManager = false;
    const wire: Wire[] = [Tag.handle, this.referToObject(member)];
    if (reference.isReleased) {
      const advice = "If a scope made it, return it from there or pass it to keep().";
      throw new BadValue(`the handle of this ${reference.label} has been released. ${advice}`, "ERR_DISPOSED");
    }
    // A lone surrogate would make the whole message unreadable.
    for (const name of path) wire.push(name.toWellFormed());
    return wire;
  }

  /** Returns the names and values in turn. A mapping that Python is to spread has no name. */
  #keywords(keywords: Keywords): Wire[] | null {
    let wire: Wire[] | null = null;
    for (const [name, value] of keywordEntries(keywords)) {
      const encoded = this.encode(value, name === null ? "kwargs" : `kwargs.${name}`);
      (wire ??= []).push(name && name.toWellFormed(), encoded);
    }
    return wire;
  }
}

/** The refusal of a handle that the worker being called does not have. */
export function foreignHandle(member: Member): BadValue {
  return new BadValue(`${member.toString()} belongs to another worker. Fetch its value, and send that.`);
}
