import { readFileSync } from "node:fs";
import { ellipsis, float, PythonObject, PythonValue, slice, tuple } from "../../src/index.js";

export const vectors = JSON.parse(readFileSync(new URL("../../protocol/vectors.json", import.meta.url), "utf8"));

/** The value that a vector's notation stands for. With `toSend`, a whole float is marked as one. */
export function build(notation, toSend = false) {
  if (notation === null || typeof notation !== "object") return notation;
  const [[kind, content]]: any = Object.entries(notation);
  const each = (items) => items.map((item) => build(item, toSend));
  const builders = {
    int: () => (Number.isSafeInteger(Number(content)) ? Number(content) : BigInt(content)),
    float: () => (toSend && Number.isInteger(Number(content)) ? float(Number(content)) : Number(content)),
    bytes: () => Buffer.from(content, "hex"),
    utf16: () => Buffer.from(content, "hex").toString("utf16le"),
    list: () => each(content),
    tuple: () => tuple(...each(content)),
    instance: () => build(content[1], toSend),
    record: () => Object.fromEntries(content[1].map(each)),
    date: () => new Date(content),
    text: () => new PythonValue(content[0], content[1]),
    slice: () => slice(...(each(content) as [unknown, unknown, unknown])),
    ellipsis: () => ellipsis,
    undefined: () => undefined,
    set: () => new Set(each(content)),
    object: () => {
      const [name, usesNew, args, kwargs, state, items, entries] = each(content);
      return new PythonObject(name, { usesNew, args, kwargs, state, items, entries });
    },
    dict: () =>
      content.every(([key]) => typeof key === "string")
        ? Object.fromEntries(content.map(each))
        : new Map(content.map(each)),
  };
  return builders[kind]();
}
