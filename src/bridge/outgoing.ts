import type { AsyncResource } from "node:async_hooks";
import { Encoder } from "../codec/encode.js";
import { BadValue } from "../codec/path.js";
import { Tag } from "../protocol.js";
import type { Wire } from "../values/tags.js";
import { identityOf } from "./callbacks.js";
import type { Correspondent } from "./correspondent.js";
import { memberOf } from "./handle.js";
import type { RequestOptions } from "./options.js";
import type { Member } from "./reference.js";

/** Encodes calls, handles and callbacks. Each abstract method returns an index among the message's references. */
export abstract class CallEncoder extends Encoder {
  protected abstract referToObject(member: Member): number;
  abstract lend(value: unknown): number;

  /** The fields of a CALL. */
  call(within: number, target: string | Member, args: readonly unknown[], options: RequestOptions | undefined): Wire[] {
    const fields: Wire[] = [
      within,
      typeof target === "string" ? target : this.#target(target),
      args.length === 0 ? [] : this.encodeEach(args, "args"),
      options?.kwargs ? this.#keywords(options.kwargs) : null,
      options?.arrays ?? null,
      options?.result ?? null,
    ];
    if (options && (options.signal || (options.timeout ?? Infinity) !== Infinity)) fields.push(true);
    return fields;
  }

  protected override encodeFunction(value: object): Wire {
    const member = memberOf(value);
    if (member) return this.#member(member);
    const name = "name" in value && typeof value.name === "string" ? value.name.toWellFormed() : "";
    return [Tag.function, this.lend(value), identityOf(value), name || "anonymous"];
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
    const wire: Wire[] = [Tag.handle, this.referToObject(member)];
    if (reference.isReleased) {
      const advice = "If a scope made it, return it from there or pass it to keep().";
      throw new BadValue(`the handle of this ${reference.label} has been released. ${advice}`, "ERR_DISPOSED");
    }
    // A lone surrogate would make the whole message unreadable.
    for (const name of path) wire.push(name.toWellFormed());
    return wire;
  }

  /** The names and values in turn, without those that are undefined. */
  #keywords(values: Readonly<Record<string, unknown>>): Wire[] {
    return Object.entries(values).flatMap(([name, value]) =>
      value === undefined ? [] : [name.toWellFormed(), this.encode(value, `kwargs.${name}`)],
    );
  }
}

export function foreignHandle(member: Member): BadValue {
  return new BadValue(`${member.toString()} belongs to another worker. Fetch its value, and send that.`);
}

/** The tensors and references of one message to a worker. */
export class Outgoing extends CallEncoder {
  references: number[] | null = null;
  readonly #session: Correspondent;

  constructor(session: Correspondent) {
    super();
    this.#session = session;
  }

  /** Keeps `value` in this process until the worker releases it. */
  lend(value: unknown, context?: AsyncResource): number {
    return this.refer(this.#session.callbacks.add(value, context));
  }

  refer(reference: number): number {
    return (this.references ??= []).push(reference) - 1;
  }

  /** For a message that will not be sent. */
  abandon(): void {
    for (const reference of this.references ?? []) this.#session.callbacks.delete(reference);
  }

  protected referToObject(member: Member): number {
    if (member.reference.session !== this.#session.caller) throw foreignHandle(member);
    return this.refer(member.reference.id);
  }
}
