import { inspect, isDeepStrictEqual } from "node:util";
import { TensorSlot } from "../../checkpoint/inspection.js";
import { isObject, isPlain } from "../../tensor/tree.js";
import { PythonObject } from "../../values/python-object.js";

export interface ValueResult {
  name: string;
  status: "different" | "onlyInA" | "onlyInB";
  a?: unknown;
  b?: unknown;
}

export interface Leaves {
  /** By a path that, unlike the name, tells the key `"0"` from `0`, and `"a.b"` from `a` and then `b`. */
  values: Map<string, { name: string; value: unknown }>;
  /** The name of each place at which a tensor occurs again, and that tensor's own. */
  ties: Map<string, string>;
}

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity };

/** Undefined for what is compared as one value. A list of plain values is one, since it may be a whole vocabulary. */
function childrenOf(value: unknown): [unknown, unknown][] | undefined {
  if (!isObject(value) || Buffer.isBuffer(value) || value instanceof Set) return undefined;
  if (Array.isArray(value)) return value.some(isObject) ? [...value.entries()] : undefined;
  if (value instanceof Map) return value.size > 0 ? [...value] : undefined;
  // The fields that a record of a Python object does not use are null.
  const fields = Object.entries(value).filter(([, child]) => isPlain(value) || child !== null);
  return fields.length > 0 ? fields : undefined;
}

/** The tensors that `asValues` names count as the values that it has for them. */
export function leavesOf(root: unknown, asValues?: ReadonlyMap<string, unknown>): Leaves {
  const leaves: Leaves = { values: new Map(), ties: new Map() };
  const seen = new Set<string>();
  // `stored` is what a tensor there is called. `name` leaves out the `state` before an attribute, as inspect does.
  const visit = (value: unknown, path: string, stored: string, name: string): void => {
    if (value instanceof TensorSlot) {
      if (asValues?.has(value.tensor)) return visit(asValues.get(value.tensor), path, stored, name);
      if (seen.has(value.tensor)) leaves.ties.set(stored, value.tensor);
      seen.add(value.tensor);
      return;
    }
    const children = childrenOf(value);
    if (!children && (path !== "" || !isDeepStrictEqual(value, {}))) leaves.values.set(path, { name, value });
    for (const [key, child] of children ?? []) {
      const spelled = inspect(key, WHOLE);
      const step = typeof key === "string" ? key : spelled;
      const isAttributes = value instanceof PythonObject && key === "state" && isObject(child) && isPlain(child);
      const childName = isAttributes ? name : name === "" ? step : `${name}.${step}`;
      visit(child, `${path}/${spelled}`, path === "" ? step : `${stored}.${step}`, childName);
    }
  };
  visit(root, "", "", "");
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

/** Only those that are not the same. */
export function diffValues(a: Leaves, b: Leaves, isWanted: (name: string) => boolean): ValueResult[] {
  const results: ValueResult[] = [];
  for (const [path, { name, value }] of a.values) {
    const other = b.values.get(path);
    if (!other) results.push({ name, status: "onlyInA", a: value });
    else if (!isSame(value, other.value)) results.push({ name, status: "different", a: value, b: other.value });
  }
  for (const [path, { name, value }] of b.values) {
    if (!a.values.has(path)) results.push({ name, status: "onlyInB", b: value });
  }
  return results.filter(({ name }) => isWanted(name));
}
