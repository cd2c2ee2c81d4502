// A long list of texts travels joined, and one of like dicts names their keys once. Each side then makes far fewer strings.
import { LONG_LIST_ITEMS, Tag } from "../protocol.js";
import { newArray, type Wire } from "../values/tags.js";
import { malformed } from "./path.js";

const SEPARATOR = "\0";
/** A piece of joined texts ends once it has this many characters. Each side then splits it while it is in the cache. */
const PIECE_LENGTH = 1 << 12;
/** Copying a longer text to join it would cost more than that saves. */
const LONGEST_TEXT = 1 << 12;

function asTexts(list: Wire[]): Wire[] | undefined {
  const ends: number[] = [];
  for (let at = 1, length = 0; at < list.length; at++) {
    const text = list[at];
    if (typeof text !== "string" || text.length > LONGEST_TEXT || text.includes(SEPARATOR)) return undefined;
    if ((length += text.length + 1) < PIECE_LENGTH && at + 1 < list.length) continue;
    ends.push(at + 1);
    length = 0;
  }
  return [Tag.texts, ...ends.map((end, at) => (list.slice(ends[at - 1] ?? 1, end) as string[]).join(SEPARATOR))];
}

function asRows(list: Wire[], first: Wire[]): Wire[] | undefined {
  const keys = first.filter((_, at) => at % 2 === 1);
  if (keys.length === 0 || !keys.every((key) => typeof key === "string")) return undefined;
  // A first row that is far wider than the rest must not decide how much is allocated.
  if (!list.every((row, at) => at === 0 || (Array.isArray(row) && row.length === first.length))) return undefined;
  const rows = newArray<Wire>(2 + keys.length * (list.length - 1));
  rows[0] = Tag.rows;
  rows[1] = keys;
  for (let at = 1, next = 2; at < list.length; at++) {
    const row = list[at] as Wire[];
    if (row[0] !== Tag.dict) return undefined;
    for (let key = 1; key < row.length; key += 2) {
      if (row[key] !== first[key]) return undefined;
      rows[next++] = row[key + 1]!;
    }
  }
  return rows;
}

/** A list of floats that has whole ones, as Python returned it, needs no tag for each. */
function asFloats(list: Wire[]): Wire[] | undefined {
  let hasWhole = false;
  for (let at = 1; at < list.length; at++) {
    const item = list[at];
    if (typeof item === "number" && (item | 0) !== item) continue;
    if (!Array.isArray(item) || item[0] !== Tag.float || typeof item[1] !== "number") return undefined;
    hasWhole = true;
  }
  return hasWhole ? list.map((item, at) => (at === 0 ? Tag.floats : Array.isArray(item) ? item[1]! : item)) : undefined;
}

/** Takes the wire of a list, and gives it as texts, rows or floats where it can. */
export function shorten(list: Wire[]): Wire[] {
  if (list.length <= LONG_LIST_ITEMS) return list;
  const first = list[1];
  if (typeof first === "string") return asTexts(list) ?? list;
  return (Array.isArray(first) && first[0] === Tag.dict ? asRows(list, first) : asFloats(list)) ?? list;
}

export function splitTexts(wire: readonly unknown[]): string[] {
  const pieces = wire.slice(1).map((piece) => {
    if (typeof piece !== "string") throw malformed("texts with a piece that is no text");
    return piece.split(SEPARATOR);
  });
  const texts = newArray<string>(pieces.reduce((count, piece) => count + piece.length, 0));
  let next = 0;
  for (const piece of pieces) for (const text of piece) texts[next++] = text;
  return texts;
}

export function keysOfRows(wire: readonly unknown[]): string[] {
  const keys: unknown[] = Array.isArray(wire[1]) ? wire[1] : [];
  if (!keys.every((key) => typeof key === "string") || (wire.length - 2) % keys.length !== 0) {
    throw malformed("rows without their keys or values");
  }
  return keys;
}

/** Undoes `shorten`. */
export function lengthen(wire: Wire[]): Wire[] {
  if (wire[0] === Tag.texts) return [Tag.list, ...splitTexts(wire)];
  if (wire[0] === Tag.floats) return [Tag.list, ...wire.slice(1).map((number) => [Tag.float, number])];
  if (wire[0] !== Tag.rows) return wire;
  const [keys, list] = [keysOfRows(wire), [Tag.list] as Wire[]];
  for (let at = 2; at < wire.length; at += keys.length) {
    list.push([Tag.dict, ...keys.flatMap((key, column) => [key, wire[at + column]!])]);
  }
  return list;
}
