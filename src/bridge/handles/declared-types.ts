// The types that generated declarations are written in, exported as `Py`. Nothing here exists at run time. Users keep
// generated files across releases, so the meaning and the order of each type's parameters must stay.
import type { DType, DTypeOf, TypedArray } from "../../tensor/dtype.js";
import type { Tensor } from "../../tensor/index.js";
import type { Kwargs, kwargsTypes } from "../calls/options.js";
import type { Handle } from "./types.js";

declare const classes: unique symbol;
declare const referent: unique symbol;

/** A result whose type Python's source does not give. */
// oxlint-disable-next-line typescript/no-explicit-any -- as for a module that was imported with no type
export type Unknown = any;

/** An argument of any type. It is not `unknown`, so that `kwargs(...)` cannot pass for one. */
export type Value =
  | null
  | undefined
  | boolean
  | number
  | bigint
  | string
  | { readonly [key: string]: unknown }
  | (object & { readonly [kwargsTypes]?: never });

type TypedArrayOf<A, D> = A extends TypedArray ? (DTypeOf<A> extends D ? A : never) : never;

/** What Python receives as an array. */
export type Array<D extends DType = DType> = Tensor<D> | TypedArrayOf<TypedArray, D>;

/** The handle of an instance of each class in `Names`. */
export interface Instance<Names extends string> extends Handle {
  readonly [classes]: (name: Names) => void;
}

/** The handle of a generator or another iterator. */
export interface Iterator<Item> extends Handle, AsyncIterable<Item> {}

/** Stands for a `T` that is in Python, and can be passed as one. */
export interface Reference<T> {
  readonly [referent]: T;
}

/** An attribute that has not been read yet. Await it to read it, or pass it as it is. */
export type Attribute<T> = 0 extends 1 & T ? T : PromiseLike<T> & Reference<T> & ([T] extends [Handle] ? T : unknown);

/** What a call gives. `Mode` is its `result` option. */
export type Result<Mode, T> = Promise<Mode extends "handle" ? ([T] extends [Handle] ? T : Handle & Reference<T>) : T>;

type Argument<T> = T | Reference<T>;
type Arguments<List> = { [K in keyof List]: Argument<List[K]> };
type Keywords<Named> = { [K in keyof Named]: Argument<Named[K]> | ({} extends Pick<Named, K> ? undefined : never) };

/** `Given` alone if no keyword is required, and with `kwargs(...)`. */
type Ending<Mode, Given extends unknown[], Named, Extra> =
  | ({} extends Named ? Given : never)
  | [
      ...Given,
      keywords: [Extra] extends [never]
        ? Kwargs<Keywords<Named> & object, keyof Named, Mode>
        : Kwargs<
            Keywords<Named> & { [key: string]: Argument<Extra | Named[keyof Named]> | undefined },
            PropertyKey,
            Mode
          >,
    ];

/** Each shorter list of positional arguments, with those that it lacks as keywords. `Lengths` leave none missing. */
type Shorter<Mode, Given, Names, Lengths, Named, Extra> = [Given, Names] extends [
  [...infer Before, infer Last],
  [...infer NamesBefore, infer Name],
]
  ? Before["length"] extends Lengths
    ? Forms<Mode, Before, NamesBefore, Lengths, Named & { [K in Name & string]?: Last }, Extra>
    : Name extends string
      ? Forms<Mode, Before, NamesBefore, Lengths, Named & { [K in Name]: Last }, Extra>
      : never
  : never;

type Forms<Mode, Given extends unknown[], Names, Lengths, Named, Extra> =
  | Ending<Mode, Arguments<Given>, Named, Extra>
  | Shorter<Mode, Given, Names, Lengths, Named, Extra>;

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
  | ([Rest] extends [never]
      ? never
      : Ending<Mode, [...Arguments<Required<Positional>>, ...rest: Argument<Rest>[]], Named, Extra>);
