// Keyword arguments, and the mappings that they are taken from.
import { types } from "node:util";
import { invalidArgument } from "../../arguments.js";
import { unmarked } from "../../codec/containers.js";
import { isPlain } from "../../tensor/internal.js";
import { entriesAsReturned, originOf } from "../../values/origin.js";
import { isHandleOrMember } from "../handles/mark.js";

/** A handle or a member, whose mapping Python spreads as `**` does. */
export type PythonMapping = Disposable | PromiseLike<unknown>;

export type KeywordMapping = Readonly<Record<string, unknown>> | ReadonlyMap<string, unknown> | PythonMapping;

/** A mapping of keyword arguments, or several, of which a later one wins. */
export type Keywords = KeywordMapping | readonly KeywordMapping[];

/** A keyword and its value, or null and a handle of a mapping. */
export type KeywordEntry = [name: string | null, value: unknown];

/** Whether `keywords` is one object whose properties tell all, as a literal's do. Nearly all calls give such an object. */
function isLiteral(keywords: unknown): keywords is Readonly<Record<string, unknown>> {
  if (typeof keywords !== "object" || keywords === null) return false;
  return Object.getPrototypeOf(keywords) === Object.prototype && !originOf(keywords);
}

function checkMapping(name: string, mapping: unknown): void {
  if (isHandleOrMember(mapping)) return;
  if (types.isMap(mapping)) {
    for (const key of mapping.keys()) {
      if (typeof key !== "string") throw invalidArgument(`each key of ${name}`, "a string", key);
    }
  } else if (typeof mapping !== "object" || mapping === null || !isPlain(mapping)) {
    throw invalidArgument(name, "a plain object, a Map or a handle of a mapping", mapping);
  }
}

export function checkKeywords(keywords: unknown): asserts keywords is Keywords {
  if (isLiteral(keywords)) return;
  if (!Array.isArray(keywords)) return checkMapping("kwargs", keywords);
  for (const [index, mapping] of keywords.entries()) checkMapping(`kwargs[${index}]`, mapping);
}

function mappingsOf(keywords: Keywords): readonly KeywordMapping[] {
  // `Array.isArray` does not narrow a read-only array.
  return (Array.isArray(keywords) ? keywords : [keywords]) as readonly KeywordMapping[];
}

/** Each run of JavaScript mappings becomes one Map, which leaves out what is undefined. */
function mergeMappings(keywords: Keywords): KeywordMapping[] {
  const mappings: KeywordMapping[] = [];
  let run: Map<string, unknown> | undefined;
  for (const mapping of mappingsOf(keywords)) {
    if (isHandleOrMember(mapping)) {
      mappings.push(mapping);
      run = undefined;
      continue;
    }
    if (!run) mappings.push((run = new Map()));
    for (const [name, value] of entriesAsReturned(mapping)) {
      if (value !== undefined) run.set(String(unmarked(name)), value);
    }
  }
  return mappings;
}

/** Checks the keywords, and returns them as they are now. */
export function snapshotKeywords(keywords: unknown): Keywords {
  if (isLiteral(keywords)) return { ...keywords };
  checkKeywords(keywords);
  return mergeMappings(keywords);
}

/** Those of `preferred` win. */
export function joinKeywords(base: Keywords | undefined, preferred: Keywords | undefined): Keywords | undefined {
  return base && preferred ? [...mappingsOf(base), ...mappingsOf(preferred)] : (base ?? preferred);
}

/** What a call's message lists, in order. */
export function keywordEntries(keywords: Keywords): KeywordEntry[] {
  const entries: KeywordEntry[] = [];
  if (isLiteral(keywords)) {
    for (const name of Object.keys(keywords)) {
      const value = keywords[name];
      if (value !== undefined) entries.push([name, value]);
    }
    return entries;
  }
  for (const mapping of mergeMappings(keywords)) {
    if (mapping instanceof Map) for (const entry of mapping) entries.push(entry);
    else entries.push([null, mapping]);
  }
  return entries;
}
