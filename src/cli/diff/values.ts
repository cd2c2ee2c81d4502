import { inspect, isDeepStrictEqual } from "node:util";
import { TensorSlot } from "../../checkpoint/inspection.js";
import { unmarked } from "../../codec/containers.js";
import { isObject, isPlain } from "../../tensor/tree.js";
import { entriesAsReturned, itemsAsReturned, Marked, originOf } from "../../values/origin.js";
import { PythonObject } from "../../values/python-object.js";
import { classOf, haveSameClass } from "./classes.js";

export interface ValueResult {
  name: string;
  status: "different" | "onlyInA" | "onlyInB";
  a?: unknown;
  b?: unknown;
}

export interface Leaves {
  root: unknown;
  /** The tensors that count as values, by name. */
  asValues: ReadonlyMap<string, unknown> | undefined;
  /** The names of the values that are not tensors. */
  names: Set<string>;
  /** The name of each place at which a tensor occurs again, and that tensor's own. */
  ties: Map<string, string>;
  /** The name of the first place of each shared value. */
  firstPlaces: Map<unknown, string>;
}

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity };
/** What a report has for a value that it has gone through at another place. */
const REPEAT = "(a shared value)";

interface Child {
  /** The key as a name has it. */
  step: string;
  /** A number or a text is `Marked` here if it has a class. */
  value: unknown;
}

/**
 * By a key that, unlike the step, tells `"0"` from `0`. Undefined for what is compared as one value. A list of plain
 * values is one, since it may be a whole vocabulary.
 */
function childrenOf(value: unknown): Map<string, Child> | undefined {
  if (!isObject(value) || Buffer.isBuffer(value) || value instanceof Set) return undefined;
  if (value instanceof Marked || value instanceof TensorSlot || (Array.isArray(value) && !value.some(isObject)))
    return undefined;
  const entries = Array.isArray(value) ? [...itemsAsReturned(value, value).entries()] : entriesAsReturned(value);
  const children = new Map<string, Child>();
  for (const [marked, child] of entries) {
    // The fields that a record of a Python object does not use are null.
    if (value instanceof PythonObject && child === null) continue;
    const key = unmarked(marked);
    const spelled = typeof key === "string" ? `"${key}` : inspect(key, WHOLE);
    children.set(spelled, { step: typeof key === "string" ? key : spelled, value: child });
  }
  return children.size > 0 ? children : undefined;
}

function join(name: string, step: string): string {
  return name === "" ? step : `${name}.${step}`;
}

/** A name leaves out the `state` before an attribute, as inspect does. */
function nameOf(parent: unknown, name: string, { step, value }: Child): string {
  const isAttributes = parent instanceof PythonObject && step === "state" && isObject(value) && isPlain(value);
  return isAttributes ? name : join(name, step);
}

function isShared(value: unknown): value is object {
  return isObject(value) && originOf(value)?.isShared === true;
}

function resolve(value: unknown, asValues: Leaves["asValues"]): unknown {
  return value instanceof TensorSlot && asValues?.has(value.tensor) ? asValues.get(value.tensor) : value;
}

export function leavesOf(root: unknown, asValues?: ReadonlyMap<string, unknown>): Leaves {
  const leaves: Leaves = { root, asValues, names: new Set(), ties: new Map(), firstPlaces: new Map() };
  const seen = new Set<unknown>();
  // `stored` is what a tensor there is called.
  const visit = (given: unknown, stored: string | undefined, name: string): void => {
    const value = resolve(given, asValues);
    if (value instanceof TensorSlot) {
      if (seen.has(value.tensor)) leaves.ties.set(stored ?? "", value.tensor);
      return void seen.add(value.tensor);
    }
    const isRepeat = leaves.firstPlaces.has(value);
    const children = isRepeat ? undefined : childrenOf(value);
    if (!isRepeat && isShared(value)) leaves.firstPlaces.set(value, name);
    if (!children) leaves.names.add(name);
    for (const child of children?.values() ?? []) {
      visit(child.value, stored === undefined ? child.step : `${stored}.${child.step}`, nameOf(value, name, child));
    }
  };
  visit(root, undefined, "");
  return leaves;
}

export function isSame(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((child, at) => isSame(child, b[at]));
  // A whole float past 2^53 is a number, and such an integer a bigint.
  if (typeof a === "bigint" && typeof b === "number") return Number.isInteger(b) && a === BigInt(b);
  if (typeof a === "number" && typeof b === "bigint") return isSame(b, a);
  return a === b || isDeepStrictEqual(a, b);
}

/** Walks two values side by side. A pair of shared values is compared once, so the time is in line with their sizes. */
class Comparison {
  readonly results: ValueResult[] = [];
  readonly onlyInB: ValueResult[] = [];
  readonly #a: Leaves;
  readonly #b: Leaves;
  readonly #comparesClasses: boolean;
  /** Whether each pair differs. One that is still being compared does not. */
  readonly #pairs = new Map<unknown, Map<unknown, boolean>>();
  readonly #listed = new Set<unknown>();

  constructor(a: Leaves, b: Leaves, comparesClasses: boolean) {
    this.#a = a;
    this.#b = b;
    this.#comparesClasses = comparesClasses;
  }

  compare(givenA: unknown, givenB: unknown, name: string): void {
    const [a, b] = [resolve(givenA, this.#a.asValues), resolve(givenB, this.#b.asValues)];
    if (!isShared(a) && !isShared(b)) return this.#compareOnce(a, b, name);
    const others = this.#pairs.get(a) ?? new Map<unknown, boolean>();
    if (others.get(b)) this.results.push({ name, status: "different", a: REPEAT, b: REPEAT });
    if (others.has(b)) return;
    this.#pairs.set(a, others.set(b, false));
    const count = this.results.length + this.onlyInB.length;
    this.#compareOnce(a, b, name);
    others.set(b, this.results.length + this.onlyInB.length > count);
  }

  #compareOnce(a: unknown, b: unknown, name: string): void {
    const isRoot = a === this.#a.root;
    const [inA, inB] = [a, b].map(
      (each) => childrenOf(each) ?? (isRoot && isDeepStrictEqual(each, {}) ? new Map<string, Child>() : undefined),
    );
    const tensors = Number(a instanceof TensorSlot) + Number(b instanceof TensorSlot);
    if (!inA !== !inB || tensors === 1) {
      this.#list(a, name, "onlyInA");
      return this.#list(b, name, "onlyInB");
    }
    if (!inA && tensors === 0 && !isSame(unmarked(a), unmarked(b))) {
      return void this.results.push({ name, status: "different", a: unmarked(a), b: unmarked(b) });
    }
    if (this.#comparesClasses) this.#compareClasses(a, b, name, !inA);
    for (const [key, child] of inA ?? []) {
      const other = inB!.get(key);
      if (other) this.compare(child.value, other.value, nameOf(a, name, child));
      else this.#list(child.value, nameOf(a, name, child), "onlyInA");
    }
    for (const [key, child] of inB ?? [])
      if (!inA!.has(key)) this.#list(child.value, nameOf(b, name, child), "onlyInB");
  }

  #compareClasses(a: unknown, b: unknown, name: string, isWhole: boolean): void {
    const [ofA, ofB] = [classOf(a), classOf(b)];
    // Records of different classes differ in their field `name`.
    if (ofA.name !== ofB.name && (ofA.isNoted || ofB.isNoted || ofA.name === "float" || ofB.name === "float")) {
      this.results.push({ name: join(name, "__class__"), status: "different", a: ofA.name, b: ofB.name });
    }
    for (const key of new Set([...Object.keys(ofA.attributes), ...Object.keys(ofB.attributes)])) {
      const [inA, inB, inner] = [ofA.attributes[key], ofB.attributes[key], join(name, key)];
      if (inA === undefined) this.onlyInB.push({ name: inner, status: "onlyInB", b: inB });
      else if (inB === undefined) this.results.push({ name: inner, status: "onlyInA", a: inA });
      else this.compare(inA, inB, inner);
    }
    if (!isWhole || !Array.isArray(a) || !Array.isArray(b)) return;
    const [itemsA, itemsB] = [itemsAsReturned(a, a), itemsAsReturned(b, b)];
    const at = itemsA.findIndex((item, index) => !haveSameClass(item, itemsB[index]));
    if (at >= 0) this.#compareClasses(itemsA[at], itemsB[at], join(name, String(at)), false);
  }

  #list(given: unknown, name: string, status: "onlyInA" | "onlyInB"): void {
    const isInA = status === "onlyInA";
    const { asValues, firstPlaces } = isInA ? this.#a : this.#b;
    let value = resolve(given, asValues);
    if (value instanceof TensorSlot) return;
    // The parent of a new node is not new, though it can be reached from there.
    if (this.#listed.has(value) || (firstPlaces.get(value) ?? name) !== name) value = REPEAT;
    if (isShared(value)) this.#listed.add(value);
    const children = childrenOf(value);
    for (const child of children?.values() ?? []) this.#list(child.value, nameOf(value, name, child), status);
    if (children || (name === "" && isDeepStrictEqual(value, {}))) return;
    if (isInA) this.results.push({ name, status, a: unmarked(value) });
    else this.onlyInB.push({ name, status, b: unmarked(value) });
  }
}

/** Only those that are not the same. */
export function diffValues(a: Leaves, b: Leaves, comparesClasses: boolean): ValueResult[] {
  const comparison = new Comparison(a, b, comparesClasses);
  comparison.compare(a.root, b.root, "");
  return [...comparison.results, ...comparison.onlyInB];
}
