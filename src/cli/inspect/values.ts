// The values of a checkpoint that are not tensors, written much as Python would.
import { TensorSlot } from "../../checkpoint/inspection.js";
import { replaceChildren } from "../../codec/shared-values.js";
import { isTuple } from "../../values/markers.js";
import { entriesAsReturned, itemsAsReturned, Marked, originOf } from "../../values/origin.js";
import { PythonObject } from "../../values/python-object.js";
import { fit, widthOf } from "../columns.js";
import { escape, plural, quote } from "../text.js";

/** Stands for a later mention of a shared value, which is shown at its first. */
export class Repeat {
  readonly sameAs: string;

  constructor(name: string) {
    this.sameAs = name;
  }
}

export function isContainer(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return !(Buffer.isBuffer(value) || value instanceof Marked || value instanceof TensorSlot || value instanceof Repeat);
}

function isSequence(value: unknown): value is unknown[] | Set<unknown> {
  return Array.isArray(value) || value instanceof Set;
}

function isDict(value: unknown): value is object {
  return isContainer(value) && !isSequence(value) && !(value instanceof PythonObject);
}

/** A record's attributes and contents count as its own children. */
export function childrenOf(container: object): [key: string, value: unknown][] {
  if (isSequence(container)) return itemsAsReturned(container, [...container]).map((child, at) => [String(at), child]);
  if (!(container instanceof PythonObject)) {
    return entriesAsReturned(container).map(([key, child]) => [typeof key === "string" ? key : show(key), child]);
  }
  const { args, kwargs, state, items, entries } = container;
  return [
    ...(args?.length ? childrenOf({ args }) : []),
    ...(state === null ? [] : childrenOf(isDict(state) ? state : { state })),
    ...[kwargs, items, entries].flatMap((each) => (each ? childrenOf(each) : [])),
  ];
}

/** Makes a tree of `root`, by putting a `Repeat` in the place of each later mention of a shared value. */
export function replaceRepeats(root: unknown): void {
  const names = new Map<object, string>();
  const visit = (value: unknown, name: string): unknown => {
    if (!isContainer(value)) return value;
    if (names.has(value)) return new Repeat(names.get(value)!);
    if (originOf(value)?.isShared) names.set(value, name);
    replaceChildren(value, (child, key) => {
      if (!isContainer(child)) return child;
      const isOwn = value instanceof PythonObject && key !== "args" && (key !== "state" || isDict(child));
      return visit(
        child,
        isOwn ? name : `${name}${name === "" ? "" : "."}${typeof key === "string" ? key : show(key)}`,
      );
    });
    return value;
  };
  visit(root, "");
}

/** Whether it has neither tensors nor named fields at any depth, and so reads best on one line. */
export function isShallow(value: unknown): boolean {
  if (!isContainer(value)) return !(value instanceof TensorSlot);
  if (isSequence(value)) return (Array.isArray(value) ? value : [...value]).every(isShallow);
  if (!(value instanceof PythonObject)) return entriesAsReturned(value).length === 0;
  return [value.args, value.kwargs, value.state, value.items, value.entries].every(isShallow);
}

export function isEmpty(value: unknown): boolean {
  if (isSequence(value)) return (Array.isArray(value) ? value.length : value.size) === 0;
  return value === null || (isDict(value) && entriesAsReturned(value).length === 0);
}

/** A float32 is written with the digits that it has, not those of its widening. */
function showNumber(value: number): string {
  if (Object.is(value, -0)) return "-0.0";
  if (Number.isInteger(value) || Math.fround(value) !== value || String(value).length < 14) return String(value);
  const candidates = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return String(candidates.find((each) => Math.fround(each) === value));
}

function showBytes(bytes: Buffer): string {
  const text = JSON.stringify(bytes.toString("latin1")).replace(/\\(?:u00|(\\))/g, (_, slash) =>
    slash ? "\\\\" : "\\x",
  );
  return `b${text.replace(/[^ -~]/g, (char) => `\\x${char.charCodeAt(0).toString(16)}`)}`;
}

/** On one line, and escaped. It may stop once it has passed `most` characters. */
export function show(value: unknown, most = Infinity): string {
  if (typeof value === "string") return quote(value.slice(0, most));
  if (typeof value === "number") return showNumber(value);
  if (value instanceof Repeat) return `same as ${value.sameAs === "" ? "the whole" : escape(value.sameAs)}`;
  if (value instanceof Marked && !value.isFloat) return show(value.value, most);
  if (value instanceof Marked) return showNumber(Number(value.value)).replace(/^-?\d+$/, "$&.0");
  if (Buffer.isBuffer(value)) return showBytes(value.subarray(0, most));
  if (value instanceof TensorSlot) return "tensor";
  if (!isContainer(value)) return String(value);

  const list = <T>(children: Iterable<T>, write: (child: T) => string = (child) => show(child, most)): string => {
    let text = "";
    for (const child of children) if ((text += (text ? ", " : "") + write(child)).length > most) break;
    return text;
  };
  if (value instanceof PythonObject) {
    const { name, args, kwargs, state, items, entries } = value;
    const rest = [kwargs, state, items, entries].filter((each) => each !== null).map((each) => ` ${show(each, most)}`);
    return escape(name) + (args ? `(${list(args)})` : "") + rest.join("");
  }
  if (value instanceof Set) return value.size > 0 ? `{${list(value)}}` : "set()";
  if (!Array.isArray(value))
    return `{${list(entriesAsReturned(value), ([key, child]) => `${show(key, most)}: ${show(child, most)}`)}}`;
  const children = list(itemsAsReturned(value, value.slice(0, most)));
  return isTuple(value) ? `(${children})` : `[${children}]`;
}

function lengthOf(value: unknown): string {
  if (typeof value === "string") return plural(value.length, "character");
  if (Buffer.isBuffer(value)) return plural(value.length, "byte");
  if (isSequence(value)) return plural(Array.isArray(value) ? value.length : value.size, "item");
  return isDict(value) ? plural(entriesAsReturned(value).length, "key") : "";
}

/** The start of a value, and its length, in about `width` columns. Undefined when all of it fits, or is a number. */
export function abridge(value: unknown, width: number): [start: string, length: string] | undefined {
  if (typeof value !== "string" && !Buffer.isBuffer(value) && !isContainer(value)) return undefined;
  const text = show(value, 8 * width);
  if (fit(text, width) === text) return undefined;
  const length = lengthOf(value);
  return [fit(text, Math.max(width - widthOf(length) - 1, 12)), length];
}
