// The types by which `map` follows its target's signature. Nothing here exists at run time.
import type { KeywordMapping, PythonMapping } from "../bridge/calls/keywords.js";
import type { Kwargs } from "../bridge/calls/options.js";
import type * as Py from "../bridge/handles/declared-types.js";
import type { Signature, SignaturesOf } from "../bridge/handles/operation-types.js";
import type { PythonWorker } from "../worker/python-worker.js";
import type { MapOptions } from "./map.js";

export type MapTarget = Parameters<PythonWorker["call"]>[0];

interface Form<Item, Keywords, Result> {
  item: Item;
  keywords: Keywords;
  result: Result;
}

type Unchecked = Form<unknown, NonNullable<MapOptions["kwargs"]>, Py.Unknown>;

/** The list that `Given` begins and `Last` ends, if `Last` can be anything. */
type Ending<Given extends unknown[], Last> = [Last] extends [never] ? never : [...Given, Last];

/** A list whose last item is an argument or `kwargs(...)`, as one list for each. */
type Separated<Args> = Args extends [...infer Given, infer Last]
  ? Ending<Given, Extract<Last, Kwargs>> | Ending<Given, Exclude<Last, Kwargs>>
  : Args;

/** A handle that Python returned for a `Callable` lists its parameters alone, with no `kwargs`. */
type FormsOf<Args, Result> = Args extends [...infer Given, Kwargs<infer Values, infer Names>]
  ? [Given[0]] extends Given
    ? Form<Given[0], [Names] extends [never] ? Record<string, never> : Values, Result>
    : never
  : Args extends unknown[]
    ? [Args[0]] extends Args
      ? Form<Args[0], never, Result>
      : never
    : never;

type FormsOfEach<Each> = Each extends Signature<infer Args, infer Result> ? FormsOf<Separated<Args>, Result> : never;

/** The ways to call `Target` with one positional argument. */
type Forms<Target> = 0 extends 1 & Target
  ? Unchecked
  : string extends Target
    ? Unchecked
    : SignaturesOf<Target> extends (infer Each)[]
      ? [FormsOfEach<Each>] extends [never]
        ? Form<never, {}, never>
        : FormsOfEach<Each>
      : Unchecked;

type Part<Target, Name extends keyof Unchecked> =
  Forms<Target> extends infer Each ? (Each extends Record<Name, infer Value> ? Value : never) : never;

/** A promise among the items of an iterable is awaited. */
export type MapItems<Target> =
  | Iterable<Part<Target, "item"> | PromiseLike<Part<Target, "item">>>
  | AsyncIterable<Part<Target, "item">>;

type Settings<Mode> = Omit<MapOptions, "kwargs" | "result"> & { result?: Mode | undefined };

/** As with `kwargs(...)`, the keywords in these are not checked. */
type Spread = PythonMapping | ReadonlyMap<string, unknown> | readonly KeywordMapping[];

/** The options are required if a keyword is. */
export type MapRest<Target, Mode> = [Part<Target, "keywords">] extends [never]
  ? [options?: Settings<Mode>]
  : {} extends Part<Target, "keywords">
    ? [options?: Settings<Mode> & { kwargs?: Part<Target, "keywords"> | Spread | undefined }]
    : [options: Settings<Mode> & { kwargs: Part<Target, "keywords"> | Spread }];

/** With no `result` option, `Mode` is all that it may be. */
export type MapResult<Target, Mode> = Awaited<
  Py.Result<MapOptions["result"] extends Mode ? undefined : Mode, Part<Target, "result">>
>;
