// Some tables that apache-arrow builds and reads rightly it writes wrongly, or in a way that Python cannot read.
import type * as Arrow from "apache-arrow";
import { BadValue } from "./path.js";

/** The ids of the columns' dictionaries start here, clear of those that nested ones keep. */
const FIRST_DICTIONARY_ID = 2 ** 30;

type Offsets = Int32Array | BigInt64Array;

/** Each type's `toString` spells all of it, though `DataType` declares none. */
function nameOf(type: { toString(): string }): string {
  return type.toString();
}

function shifted(offsets: Offsets, length: number): Offsets {
  const own = offsets.subarray(0, length + 1);
  const first = own[0];
  if (!first) return own;
  return typeof first === "bigint"
    ? (own as BigInt64Array).map((each) => each - first)
    : (own as Int32Array).map((each) => each - first);
}

class Repairer {
  readonly #arrow: typeof Arrow;
  /** The joined form of each dictionary of several chunks, by its first. */
  readonly #joined = new Map<Arrow.Data, { chunks: readonly Arrow.Data[]; joined: Arrow.Vector }>();

  constructor(arrow: typeof Arrow) {
    this.#arrow = arrow;
  }

  /** Gives the same values with an offset of 0 at each level. The writer mistakes that of views, unions and nulls. */
  repair(data: Arrow.Data, type = data.type): Arrow.Data {
    const { DataType, util } = this.#arrow;
    const { offset, length } = data;
    const bits = (bitmap: Uint8Array): Uint8Array =>
      util.truncateBitmap(offset % 8, length, bitmap.subarray(offset >> 3, (offset + length + 7) >> 3));
    const nullCount = DataType.isNull(type) ? length : data.nullCount;
    const copy = data.clone(type, 0, length, nullCount);
    const changes: { -readonly [Field in keyof Arrow.Data]?: Arrow.Data[Field] } = {};
    if (nullCount > 0 && data.nullBitmap?.length) changes.nullBitmap = bits(data.nullBitmap);
    if (DataType.isBool(data.type)) changes.values = bits(data.values as Uint8Array);
    if (data.dictionary) changes.dictionary = this.#inOneChunk(data.dictionary);
    // pandas leaves the index -1 under a null, which Polars refuses.
    if (data.dictionary && nullCount > 0 && data.values.BYTES_PER_ELEMENT < 8) {
      changes.values = (data.values as Int32Array).map((index, at) => (data.getValid(at) ? index : 0));
    }
    let children = data.children;
    const offsets = data.valueOffsets as Offsets | undefined;
    if (children[0] && offsets?.length && !DataType.isUnion(type)) {
      const [start, end] = [Number(offsets[0]), Number(offsets[length])];
      changes.valueOffsets = shifted(offsets, length);
      children = [children[0].slice(start, end - start)];
    }
    changes.children = children.map((child) => this.repair(child));
    return Object.assign(copy, changes);
  }

  /** Each further chunk would be written as a delta, which Polars cannot read. */
  #inOneChunk(dictionary: Arrow.Vector): Arrow.Vector {
    const chunks = dictionary.data;
    if (!chunks[0]) return dictionary;
    const known = this.#joined.get(chunks[0]);
    if (known && chunks.every((chunk, at) => chunk === known.chunks[at])) return known.joined;
    const joined: Arrow.Vector =
      chunks.length === 1
        ? new this.#arrow.Vector([this.repair(chunks[0])])
        : this.#arrow.vectorFromArray([...dictionary], dictionary.type);
    this.#joined.set(chunks[0], { chunks, joined });
    return joined;
  }
}

/** Gives a table of the same values and mostly the same buffers, which `tableToIPC` writes rightly. */
export function writableCopyOf(arrow: typeof Arrow, table: Arrow.Table, metadata: Map<string, string>): Arrow.Table {
  const names = new Set<string>();
  const fields = table.schema.fields.map((field: Arrow.Field<Arrow.DataType>, at) => {
    const { name, type } = field;
    if (names.has(name)) throw new BadValue(`two of its columns are named ${JSON.stringify(name)}.`);
    names.add(name);
    // `concat` takes a table whose columns have other types, and the bytes would then be read as the wrong one.
    const other = table.batches.find(({ data }) => nameOf(data.children[at]!.type) !== nameOf(type));
    if (other) {
      const types = `${nameOf(type)} and ${nameOf(other.data.children[at]!.type)}`;
      throw new BadValue(`its column ${JSON.stringify(name)} has chunks of both ${types}.`);
    }
    if (!arrow.DataType.isDictionary(type)) return field;
    // Columns that came from two tables may have one id for two dictionaries.
    const id = FIRST_DICTIONARY_ID + at;
    return field.clone({ type: new arrow.Dictionary(type.dictionary, type.indices, id, type.isOrdered) });
  });
  const schema = new arrow.Schema(fields, metadata);
  const type = new arrow.Struct(fields);
  const repairer = new Repairer(arrow);
  // The last batch comes first, since a dictionary that grew from batch to batch then needs joining only once.
  const batches = table.batches
    .filter(({ numRows }) => numRows > 0)
    .toReversed()
    .map(({ data, numRows: length }) => {
      const children = fields.map((field, at) => repairer.repair(data.children[at]!, field.type));
      return new arrow.RecordBatch(schema, arrow.makeData({ type, length, children }));
    });
  return new arrow.Table(schema, batches.toReversed());
}
