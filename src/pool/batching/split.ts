// Cuts the result of a batch into one result for each item, which shares no memory and no handle with the others.
import { describe } from "../../arguments.js";
import { memberOf, toProxy } from "../../bridge/handles/proxy.js";
import { Member } from "../../bridge/handles/reference.js";
import type { RequestOptions } from "../../bridge/calls/options.js";
import { toDict, toNamedTuple } from "../../codec/containers.js";
import { dispose, Tensor } from "../../tensor/index.js";
import {
  assemble,
  Composite,
  computedFrom,
  copyOf,
  copyRow,
  descriptionOf,
  isPlain,
  type Scope,
} from "../../tensor/internal.js";
import { isTuple, markTuple } from "../../values/markers.js";
import { noteOrigin, originOf } from "../../values/origin.js";
import { PythonObject } from "../../values/python-object.js";

/** Why a result does not have one row for each item. The text completes "f was given 3 items, but". */
export interface Mismatch {
  code: "ERR_SHAPE" | "ERR_VALUE";
  text: string;
}

/** The caller that a row is for. */
export interface Owner {
  readonly scope: Scope | undefined;
  /** The steps of a returned generator inherit the signal, the timeout and the priority. */
  readonly options: RequestOptions;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && isPlain(value);
}

/** Gives the fields of a tuple, a dict or a record, each of which has a row for every item. */
function fieldsOf(value: unknown): [key: unknown, field: unknown][] | undefined {
  if (Array.isArray(value)) return isTuple(value) ? Array.from(value, (field, at) => [at, field]) : undefined;
  if (value instanceof Map) return [...value];
  return isRecord(value) ? Object.entries(value) : undefined;
}

function wrongLength(path: string, length: number, noun: string, advice = ""): Mismatch {
  const text = `${path} has ${length} ${noun}${length === 1 ? "" : "s"}. It must have one for each item, in order.`;
  return { code: "ERR_SHAPE", text: text + advice };
}

function indivisible(path: string, value: unknown): Mismatch {
  const label = memberOf(value)?.reference.label;
  const kind = label ? `a Python ${label}` : value instanceof Composite ? `a ${value.constructor.name}` : undefined;
  // The value is left out, since it may have been computed from the items of other callers.
  const what = kind ?? (typeof value === "object" ? `a ${value?.constructor.name}` : `a ${typeof value}`);
  const advice = label ? ' With result: "value", a mapping, a sequence or a record with methods can be split too.' : "";
  const wanted = "Return a tensor or a list with a row for each item, or a tuple or dict whose fields are those.";
  return { code: "ERR_VALUE", text: `${path} is ${what}, which cannot be split among them. ${wanted}${advice}` };
}

export function findMismatch(value: unknown, count: number, path = "its result"): Mismatch | undefined {
  if (value instanceof Tensor) {
    if (value.rank > 0 && value.shape[0] === count) return undefined;
    const advice =
      count === 1 ? " If the function calls squeeze(), name the dim, or a batch of one loses its own." : "";
    if (value.rank > 0) return wrongLength(path, value.shape[0]!, "row", advice);
    return { code: "ERR_SHAPE", text: `${path} is a tensor of rank 0. It must have a row for each item.${advice}` };
  }
  if (value === null) return undefined;
  const fields = fieldsOf(value);
  if (fields) {
    for (const [key, field] of fields) {
      const mismatch = findMismatch(field, count, `${path}[${describe(key)}]`);
      if (mismatch) return mismatch;
    }
    return undefined;
  }
  if (!Array.isArray(value)) return indivisible(path, value);
  return value.length === count ? undefined : wrongLength(path, value.length, "item");
}

/** A result in which `findMismatch` has found nothing. Each row may be taken once, and the rest is freed by `dispose`. */
export class BatchResult {
  readonly #whole: unknown;
  /** The tensors and handles that have been taken out of the result's lists, and so are no longer found there. */
  #replaced: Disposable[] | undefined;
  #owner!: Owner;
  /** What the current row has in place of each of those, so that an object that appears twice in it stays one. */
  #ownCopies: Map<unknown, unknown> | undefined;

  constructor(whole: unknown) {
    this.#whole = whole;
  }

  take(index: number, owner: Owner): unknown {
    this.#owner = owner;
    this.#ownCopies = undefined;
    return this.#rowOf(this.#whole, index);
  }

  dispose(): void {
    if (this.#whole instanceof Tensor) this.#whole.dispose();
    else dispose([this.#whole, this.#replaced]);
  }

  #rowOf(value: unknown, index: number): unknown {
    if (value instanceof Tensor) return this.#adopt(copyRow(value, index), value);
    if (value === null) return null;
    const fields = fieldsOf(value);
    if (!fields) {
      const list = value as unknown[];
      const item = this.#own(list[index]);
      list[index] = null;
      return item;
    }
    if (!Array.isArray(value)) return toDict(fields.map(([key, field]) => [key, this.#rowOf(field, index)]));
    const items = fields.map(([, field]) => this.#rowOf(field, index));
    const names = originOf(value)?.wrappers?.find((wrapper) => "type" in wrapper)?.type.fields;
    return names ? toNamedTuple(names, items) : markTuple(items);
  }

  /** Takes over a list's item. Its tensors may be views of one block, and other items may have the very same objects. */
  #own(value: unknown): unknown {
    if (typeof value !== "object" && typeof value !== "function") return value;
    if (value === null) return null;
    if (value instanceof Tensor || value instanceof Composite || memberOf(value)) return this.#copyOnce(value);
    if (Array.isArray(value)) {
      for (let at = 0; at < value.length; at++) value[at] = this.#own(value[at]);
    } else if (value instanceof Map) {
      const entries = Array.from(value, ([key, item]) => [this.#own(key), this.#own(item)]);
      value.clear();
      for (const [key, item] of entries) value.set(key, item);
    } else if (value instanceof Set) {
      const members = Array.from(value, (member) => this.#own(member));
      value.clear();
      for (const member of members) value.add(member);
    } else if (isRecord(value) || value instanceof PythonObject) {
      const fields = value as Record<string, unknown>;
      for (const key of Object.keys(fields)) fields[key] = this.#own(fields[key]);
    }
    // A record that seemed changed would be constructed again when it went back.
    const origin = this.#ownCopies && originOf(value);
    if (origin?.children) origin.children = origin.children.map((child) => this.#ownCopies?.get(child) ?? child);
    return value;
  }

  #copyOnce(original: object): unknown {
    const copies = (this.#ownCopies ??= new Map());
    if (!copies.has(original)) {
      (this.#replaced ??= []).push(original as Disposable);
      copies.set(original, this.#copy(original));
    }
    return copies.get(original);
  }

  #copy(original: object): object {
    if (original instanceof Tensor) {
      const copy = this.#adopt(copyOf(original), original);
      const classes = originOf(original)?.wrappers?.filter((wrapper) => !("original" in wrapper));
      if (classes?.length) noteOrigin(copy).wrappers = classes;
      return copy;
    }
    if (original instanceof Composite) {
      const description = descriptionOf(original as Composite<Tensor>);
      const parts = description.parts.map((part) => ({ ...part, tensor: this.#copyOnce(part.tensor) as Tensor }));
      return assemble({ ...description, parts });
    }
    const reference = memberOf(original)!.reference.share();
    const { scope, options } = this.#owner;
    if (reference.stream) {
      const { signal, timeout, priority } = options;
      reference.stepOptions = { signal, timeout, priority };
      if (signal) reference.stream.leaveOn(signal);
    }
    const handle = toProxy(new Member(reference, []));
    return scope?.track(handle) ?? handle;
  }

  /** A copy has no autograd graph, since the graph holds the activations of the whole batch. */
  #adopt(copy: Tensor, original: Tensor): Tensor {
    const library = originOf(original)?.library;
    if (library) noteOrigin(copy).library = library;
    this.#owner.scope?.track(copy);
    return computedFrom(original, copy);
  }
}
