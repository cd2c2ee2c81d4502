// The types by which `batched` follows its target's signature. Nothing here exists at run time.
import type { Data, Handle } from "../../bridge/handles/base-types.js";
import type * as Py from "../../bridge/handles/declared-types.js";
import type { DType } from "../../tensor/dtype.js";
import type { Tensor } from "../../tensor/index.js";
import type { MapItems, MapRest, MapResult } from "../map-types.js";
import type { BatchItemOptions, BatchOptions } from "./options.js";

/**
 * What `batched` gives: a function of one item.
 *
 * @example
 * const vectors = await Promise.all(texts.map(embed));
 */
// The number is the index that an array's `map` passes, and is ignored.
export type Batched<Item = unknown, Result = Py.Unknown> = (
  item: Item,
  options?: BatchItemOptions | number,
) => Promise<Result>;

/** What `Target` takes as its first argument. */
type Batch<Target> = Awaited<MapItems<Target> extends Iterable<infer Each> | AsyncIterable<infer Each> ? Each : never>;

type ItemOf<Many> =
  Many extends Tensor<infer D extends DType>
    ? Exclude<Py.Array<D>, Py.Reference<unknown>>
    : Many extends readonly (infer Item)[]
      ? Item
      : never;

export type BatchItem<Target> =
  unknown extends Batch<Target> ? unknown : Py.Value extends Batch<Target> ? Py.Value : ItemOf<Batch<Target>>;

/** One item's share of a result. */
type RowOf<Whole> = 0 extends 1 & Whole
  ? Whole
  : Whole extends Tensor | null
    ? Whole
    : Whole extends undefined | void
      ? null
      : Whole extends Data | Handle
        ? never
        : Whole extends ReadonlyMap<infer Key, infer Field>
          ? Map<Key, RowOf<Field>>
          : Whole extends readonly (infer Item)[]
            ? Item[] extends Whole
              ? Item
              : { [K in keyof Whole]: K extends keyof unknown[] ? Whole[K] : RowOf<Whole[K]> }
            : unknown extends Whole
              ? Whole
              : { [K in keyof Whole]: RowOf<Whole[K]> };

export type BatchRow<Target, Mode> = RowOf<MapResult<Target, Mode extends "value" ? Mode : undefined>>;

type Settings<Mode> = Omit<BatchOptions, "kwargs" | "result"> & { result?: Mode | undefined };

type Keywords<Target> = Pick<
  NonNullable<MapRest<Target, undefined>[0]>,
  "kwargs" & keyof NonNullable<MapRest<Target, undefined>[0]>
>;

/** The options are required if a keyword is. */
export type BatchRest<Target, Mode> =
  [] extends MapRest<Target, undefined>
    ? [options?: Settings<Mode> & Keywords<Target>]
    : [options: Settings<Mode> & Keywords<Target>];
