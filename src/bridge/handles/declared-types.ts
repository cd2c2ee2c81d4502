// The types that generated declarations are written in, exported as `Py`. Nothing here exists at run time. Users keep
// generated files across releases, so the meaning and the order of each type's parameters must stay.
import type { DType, DTypeOf, TypedArray } from "../../tensor/dtype.js";
import type { Tensor } from "../../tensor/index.js";
import type { ellipsis } from "../../values/markers.js";
import type { PythonValue } from "../../values/python-value.js";
import type { Kwargs, kwargsTypes } from "../calls/options.js";
import type { Data, Handle } from "./base-types.js";

declare const classes: unique symbol;
declare const referent: unique symbol;
declare const converted: unique symbol;
declare const entered: unique symbol;

/** A result whose type Python's source does not give. */
// oxlint-disable-next-line typescript/no-explicit-any -- as for a module that was imported with no type
export type Unknown = any;

export type { Slice } from "../../values/markers.js";
export type Ellipsis = typeof ellipsis;

/** An argument of any type. It is not `unknown`, so that `kwargs(...)` cannot pass for one. */
export type Value =
  | null
  | undefined
  | boolean
  | number
  | bigint
  | string
  | Ellipsis
  | { readonly [key: string]: unknown }
  | (object & { readonly [kwargsTypes]?: never });

type TypedArrayOf<A, D> = A extends TypedArray ? (DTypeOf<A> extends D ? A : never) : never;

/** What Python receives as an array. */
export type Array<D extends DType = DType> = Tensor<D> | TypedArrayOf<TypedArray, D> | Reference<Tensor<D>>;

/** The handle of an instance of each class in `Names`. */
export interface Instance<Names extends string> extends Handle {
  readonly [classes]: (name: Names) => void;
}

/** The handle of a generator or another iterator. */
export interface Iterator<Item> extends Handle, AsyncIterable<Item> {}

/** What a parameter annotated `Iterable` takes. */
export type Iterable<Item> = globalThis.Iterable<Item> | AsyncIterable<Item>;

/** What Python receives as an iterator. An array, a set and text arrive as themselves. */
export type Stream<Item> = (globalThis.Iterable<Item> & { length?: never; size?: never }) | AsyncIterable<Item>;

/** An array of text whose number of dimensions is not known. */
export type Nested<Item> = (Item | Nested<Item>)[];
export type ReadonlyNested<Item> = readonly (Item | ReadonlyNested<Item>)[];

/** A handle of which `py.value` makes a `T`. */
export interface Convertible<T> extends Handle {
  readonly [converted]: T;
}

/** The handle of a context manager, which gives a `T` to the block of `py.with`. */
export interface Manager<T> extends Handle {
  readonly [entered]: T;
}

/** Members that are not declared, and so are not checked. */
interface Undeclared {
  readonly [name: string]: Unknown;
}

/** The handle of a table or an image, whose members are not declared. `py.value` makes a `T` of it. */
export interface Opaque<T> extends Convertible<T>, Undeclared, AsyncIterable<Unknown> {}

/** The `Table` of apache-arrow, or any object where that package, which is optional, is not installed. */
export type Table<Imported> = [unknown] extends [Imported] ? Undeclared : Imported;

/** Stands for a `T` that is in Python, and can be passed as one. */
export interface Reference<T> {
  readonly [referent]: T;
}

/** An attribute that has not been read yet. Await it to read it, or pass it as it is. */
export type Attribute<T> = 0 extends 1 & T ? T : PromiseLike<T> & Reference<T> & ([T] extends [Handle] ? T : unknown);

/**
 * The same for a record that comes back as an object. Its fields can be read one by one too, and `Alone` has those that
 * are of another type then, because an enum's member is a handle outside a record.
 */
export type RecordAttribute<T, Alone = {}> = Attribute<T> & {
  readonly [K in Exclude<keyof T, "then">]: K extends keyof Alone
    ? Alone[K]
    : [T[K]] extends [Data | Handle | globalThis.Iterable<unknown>]
      ? Attribute<T[K]>
      : string extends keyof T[K]
        ? Attribute<T[K]>
        : RecordAttribute<T[K]>;
};

/** A tensor's or a value's names are Python's members on its handle, and must not pass for the data. */
type MembersOf<T> = Undeclared & Record<keyof T & string, PromiseLike<Unknown> & ((...args: Unknown[]) => Unknown)>;

/** A `T` that `result: "handle"` has left in Python. */
export type Held<T> = [T] extends [Handle]
  ? T
  : Handle & Reference<T> & ([T] extends [Tensor | PythonValue] ? MembersOf<T> : unknown);

/** A `T` as `py.value` and `result: "value"` give it, with everything inside it converted too. */
export type Converted<T> = 0 extends 1 & T
  ? T
  : T extends Convertible<infer Inner> | Reference<infer Inner>
    ? Converted<Inner>
    : T extends Handle
      ? T extends { readonly [classes]: unknown } | Iterator<unknown>
        ? T
        : Unknown
      : T extends Map<infer Key, infer Item>
        ? Map<Converted<Key>, Converted<Item>>
        : T extends Set<infer Item>
          ? Set<Converted<Item>>
          : T extends (infer Item)[]
            ? Item[] extends T
              ? Converted<Item>[]
              : { [K in keyof T]: K extends keyof unknown[] ? T[K] : Converted<T[K]> }
            : // The iterable that is left is an Arrow table.
              T extends Data | globalThis.Iterable<unknown>
              ? T
              : { [K in keyof T]: Converted<T[K]> };

/** What a call gives. `Mode` is its `result` option. */
export type Result<Mode, T> = Promise<
  unknown extends Mode ? T : Mode extends "handle" ? Held<T> : Mode extends "value" ? Converted<T> : T
>;

/** A `T`, or what stands for one in Python, as the items of a list may too. */
type Argument<T> =
  | T
  | Reference<T>
  | (T extends readonly (infer Item)[] ? (Item[] extends T ? readonly Argument<Item>[] : never) : never);
type Arguments<List> = { [K in keyof List]: Argument<List[K]> };
type Keywords<Named> = { [K in keyof Named]: Argument<Named[K]> | ({} extends Pick<Named, K> ? undefined : never) };

type KwargsOf<Mode, Named, Extra> = [Extra] extends [never]
  ? Kwargs<Keywords<Named> & object, keyof Named, Mode>
  : Kwargs<Keywords<Named> & { [key: string]: Argument<Extra | Named[keyof Named]> | undefined }, PropertyKey, Mode>;

/** `Given`, if no keyword is required. */
type Alone<Given, Named> = {} extends Named ? Given : never;

/** `Given`, where `Other` may stand at `Index`. */
type Either<Given, Index extends number, Other> = {
  [K in keyof Given]: Argument<Given[K]> | (K extends `${Index}` ? Other : never);
};

/**
 * `Found`, with the lists that are no longer than `Given`, each of which has the parameters that it lacks as keywords.
 * `Lengths` leave none missing. The recursion is in tail position, which the compiler allows to go much deeper.
 *
 * There is one list of each length, whose last item is an argument or `kwargs(...)`. Given two, the compiler would
 * explain a wrong argument by whichever came last.
 */
type Forms<Mode, Given extends unknown[], Names, Lengths, Named, Extra, Found = never> = [Given, Names] extends [
  [...infer Before, infer Last],
  [...infer NamesBefore, infer Name],
]
  ? [Name, Before["length"]] extends [string, unknown] | [unknown, Lengths]
    ? Named &
        (Before["length"] extends Lengths
          ? { [K in Name & string]?: Last }
          : { [K in Name & string]: Last }) extends infer More
      ? Forms<
          Mode,
          Before,
          NamesBefore,
          Lengths,
          More,
          Extra,
          | Found
          | ({} extends Named
              ? Either<Given, Before["length"], KwargsOf<Mode, More, Extra>>
              : [...Arguments<Before>, keywords: KwargsOf<Mode, More, Extra>])
        >
      : never
    : Found | Alone<Arguments<Given>, Named>
  : Found | Alone<Arguments<Given>, Named>;

/**
 * Every argument list that a Python signature allows. `Names` has the keyword of each of `Positional`, or null where
 * it has none. `Named` are the keyword-only parameters, `Rest` is the type of `*args` and `Extra` that of `**kwargs`.
 */
export type Call<
  Mode,
  Positional extends unknown[] = [],
  Names extends (string | null)[] = [],
  Named = {},
  Rest = never,
  Extra = never,
> =
  | Forms<Mode, Required<Positional>, Names, Positional["length"], Named, Extra>
  | [...Arguments<Required<Positional>>, keywords: KwargsOf<Mode, Named, Extra>]
  | ([Rest] extends [never]
      ? never
      : | Alone<[...Arguments<Required<Positional>>, ...rest: Argument<Rest>[]], Named>
        | [...Arguments<Required<Positional>>, ...rest: Argument<Rest>[], keywords: KwargsOf<Mode, Named, Extra>]);
