import { types } from "node:util";
import { describe, invalidArgument } from "../arguments.js";

/** Gives a tensor's new name. With `undefined` or `null`, it keeps its name. */
type RenameFunction = (name: string) => string | null | undefined;

/** Old names, or starts of names, with what replaces each; or a function. */
export type Rename =
  | Readonly<Record<string, string>>
  | ReadonlyMap<string | RegExp, string>
  | readonly (readonly [from: string | RegExp, to: string])[]
  | RenameFunction;

export interface Renaming {
  /** The core applies these, after `newNames`. */
  rules: [from: string, to: string][];
  /** Does what only JavaScript can: calls a function, or applies regular expressions. */
  newNames?: ((names: string[]) => string[]) | undefined;
}

function callRename(rename: RenameFunction, name: string): string {
  const renamed: unknown = rename(name) ?? name;
  if (typeof renamed !== "string") throw invalidArgument(`the new name of ${describe(name)}`, "a string", renamed);
  return renamed;
}

function replaceIn(names: string[], [from, to]: readonly [RegExp, string]): string[] {
  // A sticky expression remembers where it last matched, so each use gets a copy.
  if (!names.some((name) => name.search(from) >= 0)) {
    throw invalidArgument("each expression of rename", `one that matches a name such as ${describe(names[0])}`, from);
  }
  return names.map((name) => name.replace(new RegExp(from), to));
}

function pairsOf(rename: unknown): unknown[] {
  if (Array.isArray(rename)) return rename;
  if (types.isMap(rename)) return [...rename];
  if (Object.prototype.toString.call(rename) === "[object Object]") return Object.entries(rename as object);
  throw invalidArgument("rename", "an object or a Map from old names to new ones, or a function", rename);
}

export function toRenaming(rename: Rename | undefined): Renaming {
  if (typeof rename === "function")
    return { rules: [], newNames: (names) => names.map((name) => callRename(rename, name)) };
  const rules: Renaming["rules"] = [];
  const expressions: [RegExp, string][] = [];
  for (const pair of pairsOf(rename ?? [])) {
    const [from, to]: unknown[] = Array.isArray(pair) && pair.length === 2 ? pair : [];
    if (typeof to === "string" && typeof from === "string") rules.push([from, to]);
    else if (typeof to === "string" && types.isRegExp(from)) expressions.push([from, to]);
    else throw invalidArgument("each rule of rename", "an old name and a new one", pair);
  }
  return { rules, newNames: expressions.length > 0 ? (names) => expressions.reduce(replaceIn, names) : undefined };
}
