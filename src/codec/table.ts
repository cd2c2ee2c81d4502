// A table crosses as Arrow's IPC stream in a uint8 tensor, with the text that tells Python what it was.
import type * as Arrow from "apache-arrow";
import { TensorspanError } from "../errors.js";
import type { Tensor } from "../tensor/index.js";
import { loadArrow } from "./apache-arrow.js";
import { BadValue } from "./path.js";
import { writableCopyOf } from "./table-repairs.js";

/** The key in a schema's metadata, which apache-arrow passes on to slices and selections. */
const ORIGIN = "tensorspan.origin";
/** apache-arrow's own `instanceof` looks for these, so that its ES module and CommonJS builds know each other's tables. */
const TABLE = Symbol.for("apache-arrow/Table");
const RECORD_BATCH = Symbol.for("apache-arrow/RecordBatch");

/** A table that appears twice in a message is one object. */
const tablesByStream = new WeakMap<Tensor, object>();
/** This starts clear of the ids that apache-arrow gives, and of those that `writableCopyOf` does. */
let nextDictionaryId = 2 ** 31;

function toBadValue(error: unknown, verdict: string): BadValue {
  if (error instanceof BadValue) return error;
  if (error instanceof TensorspanError) return new BadValue(error.message, error.code);
  return new BadValue(`${verdict}: ${error instanceof Error ? error.message : String(error)}`);
}

export function isTable(value: object): boolean {
  return TABLE in value || RECORD_BATCH in value;
}

/** Takes a value that `isTable`. */
export function writeTable(value: object): { stream: Uint8Array; origin: string | null } {
  const arrow = loadArrow();
  try {
    const table = TABLE in value ? (value as unknown as Arrow.Table) : new arrow.Table(value as Arrow.RecordBatch);
    const metadata = new Map(table.schema.metadata);
    metadata.delete(ORIGIN);
    const stream = arrow.tableToIPC(writableCopyOf(arrow, table, metadata));
    return { stream, origin: table.schema.metadata.get(ORIGIN) ?? null };
  } catch (error) {
    throw toBadValue(error, "apache-arrow cannot write it");
  }
}

/** Every stream numbers its dictionaries from 0, and `table.assign` refuses two that have one id. */
function renumberDictionaries({ DataType }: typeof Arrow, table: Arrow.Table): void {
  const dictionaries = new Map<number, Arrow.DataType>();
  const visit = ({ type }: Arrow.Field<Arrow.DataType>): void => {
    if (DataType.isDictionary(type))
      dictionaries.set(Object.assign(type, { id: nextDictionaryId++ }).id, type.dictionary);
    for (const child of type.children ?? []) visit(child);
  };
  for (const field of table.schema.fields) visit(field);
  for (const { schema } of [table, ...table.batches]) Object.assign(schema, { dictionaries: new Map(dictionaries) });
}

/** Disposes `stream`. The table's buffers view its memory, and hold it until they are collected. */
export function readTable(stream: Tensor, origin: string | null): object {
  const known = tablesByStream.get(stream);
  if (known) return known;
  try {
    const arrow = loadArrow();
    const table = arrow.tableFromIPC(stream.data as Uint8Array);
    renumberDictionaries(arrow, table);
    if (origin !== null) for (const { schema } of [table, ...table.batches]) schema.metadata.set(ORIGIN, origin);
    tablesByStream.set(stream, table);
    return table;
  } catch (error) {
    throw toBadValue(error, "apache-arrow cannot read it");
  } finally {
    stream.dispose();
  }
}
