// The types by which a plain interface describes a Python module. Nothing here exists at run time.
import type { Tensor } from "../../tensor/index.js";
import type { TypedArray } from "../../tensor/internal.js";
import type { Float } from "../../values/markers.js";
import type { PythonValue } from "../../values/python-value.js";
import type { Kwargs } from "../calls/options.js";
import type { Data, Handle } from "./base-types.js";
import type * as Py from "./declared-types.js";

export type { Handle };

type Callable = (...args: never[]) => unknown;
type IsAny<T> = 0 extends 1 & T ? true : false;
type HasMethods<T> = true extends {
  [K in keyof T]-?: IsAny<T[K]> extends true ? false : T[K] extends Callable ? true : false;
}[keyof T]
  ? true
  : false;

/** What arrives when Python returns a `T`. An object with methods is taken to be a class's instance, so a handle. */
type Returned<T> = unknown extends T
  ? T
  : T extends Data | Handle
    ? T
    : T extends Promise<infer Value>
      ? Returned<Value>
      : T extends ReadonlyMap<infer Key, infer Value>
        ? Map<Returned<Key>, Returned<Value>>
        : T extends ReadonlySet<infer Item>
          ? Set<Returned<Item>>
          : T extends readonly unknown[]
            ? { [K in keyof T]: Returned<T[K]> }
            : T extends Callable | Iterable<unknown> | AsyncIterable<unknown>
              ? Remote<T>
              : HasMethods<T> extends true
                ? Remote<T>
                : { [K in keyof T]: Returned<T[K]> };

/** What an annotation makes a `T` from, at any depth. */
type Convertible<T> =
  | T
  | (T extends Buffer
      ? Uint8Array
      : T extends PythonValue<infer Type>
        ? string | (Type extends "Decimal" ? number : Type extends "datetime" ? Date : never)
        : T extends Data | Handle | Callable
          ? never
          : T extends ReadonlySet<infer Item>
            ? readonly Convertible<Item>[]
            : T extends readonly (infer Item)[]
              ? Item[] extends T
                ? readonly Convertible<Item>[]
                : { readonly [K in keyof T]: Convertible<T[K]> }
              : T extends Iterable<infer Item> | AsyncIterable<infer Item>
                ? T extends ReadonlyMap<unknown, unknown>
                  ? never
                  : Py.Stream<Convertible<Item>>
                : { [K in keyof T as T[K] extends Callable ? never : K]: Convertible<T[K]> } extends infer Fields
                  ? keyof Fields extends never
                    ? never
                    : Fields
                  : never);

/** What may be passed where Python wants a `T`. */
type Argument<T> =
  | Handle
  | (T extends (...args: infer Parameters) => infer Result
      ? // With one call signature in the union, the compiler infers a callback's parameters.
        Callback<Parameters, Result> | PromiseLike<Handle>
      : Convertible<T> | Returned<T> | Member<T> | (T extends number ? Float : T extends Tensor ? TypedArray : never));

type Callback<Parameters extends unknown[], Result> = (
  ...args: { [K in keyof Parameters]: Returned<Parameters[K]> }
) => [Result] extends [void] ? unknown : Argument<Result> | Promise<Argument<Result>>;

type Arguments<Parameters extends unknown[]> = { [K in keyof Parameters]: Argument<Parameters[K]> };

type Prefix<List extends unknown[]> = List extends [infer First, ...infer Rest]
  ? [] | [First, ...Prefix<Rest>]
  : List | [];

type Calling<T> = T extends (...args: infer Parameters) => infer Result
  ? {
      (...args: Arguments<Parameters>): Promise<Returned<Result>>;
      <Mode = undefined>(
        ...args: [...Prefix<Arguments<Required<Parameters>>>, Kwargs<object, PropertyKey, Mode>]
      ): Py.Result<Mode, Returned<Result>>;
    }
  : unknown;

type Iterating<T> = T extends Iterable<infer Item> | AsyncIterable<infer Item>
  ? AsyncIterable<Returned<Item>>
  : unknown;

type Entering<T> = T extends { __enter__(): infer Value } | { __aenter__(): infer Value }
  ? Py.Manager<Returned<Value>>
  : unknown;

type Members<T> = T extends Data | Iterator<unknown> | AsyncIterator<unknown>
  ? unknown
  : { readonly [K in Exclude<keyof T, symbol | "then" | "toJSON" | "toString" | "valueOf">]: Member<T[K]> };

/** An attribute that has not been read yet. Await it to read it, or call it. */
type Member<T> = IsAny<T> extends true ? T : PromiseLike<Returned<T>> & Calling<T> & Members<T>;

/**
 * A handle of the Python object that `T` describes: its methods return promises, its attributes are awaited, and if it
 * is iterable, `for await` walks it. `__enter__` gives the type of the value in `py.with`.
 * A type from `tensorspan types` describes a handle already, and stays as it is.
 *
 * @example
 * interface Jobs {
 *   scale(x: Tensor, factor: number): Tensor;
 * }
 * const jobs: Remote<Jobs> = await py.import<Jobs>("./jobs.py");
 */
export type Remote<T> = [T] extends [Handle] ? T : Handle & Calling<T> & Iterating<T> & Entering<T> & Members<T>;
