// The types by which a worker's operations follow those of their handles. Nothing here exists at run time.
import type { Tensor } from "../../tensor/index.js";
import type { Kwargs } from "../calls/options.js";
import type { Data, Handle } from "./base-types.js";
import type * as Py from "./declared-types.js";

type Is<A, B> = [A, B] extends [B, A] ? true : false;
type UnlessHandle<T> = [T] extends [Handle] ? Py.Unknown : T;

/** What `py.value` gives for `Subject`. A handle that is not declared to convert may do so all the same. */
export type ValueOf<Subject> = unknown extends Subject
  ? Py.Unknown
  : UnlessHandle<Py.Converted<Subject extends Handle ? Subject : Awaited<Subject>>>;

/** What the block of `py.with` is given for `Subject`. */
export type EnteredOf<Subject> = unknown extends Subject
  ? Py.Unknown
  : Awaited<Subject> extends Py.Manager<infer Value>
    ? Value
    : Py.Unknown;

export interface Signature<Args = unknown, Result = unknown> {
  args: Args;
  result: Result;
}

/**
 * The signatures of a declared function, or undefined if it has more than seven. The compiler infers a fixed number of
 * them, and repeats the first where there are fewer.
 */
export type SignaturesOf<F> = F extends {
  (...args: infer A0): Promise<unknown>;
  (...args: infer A1): Promise<infer R1>;
  (...args: infer A2): Promise<infer R2>;
  (...args: infer A3): Promise<infer R3>;
  (...args: infer A4): Promise<infer R4>;
  (...args: infer A5): Promise<infer R5>;
  (...args: infer A6): Promise<infer R6>;
  (...args: infer A7): Promise<infer R7>;
}
  ? Is<A0, A1> extends true
    ? [
        Signature<A1, R1>,
        Signature<A2, R2>,
        Signature<A3, R3>,
        Signature<A4, R4>,
        Signature<A5, R5>,
        Signature<A6, R6>,
        Signature<A7, R7>,
      ]
    : undefined
  : undefined;

type InMode<Item, Mode> = Item extends Kwargs<infer Values, infer Names> ? Kwargs<Values, Names, Mode> : Item;

type WithMode<Args, Mode> = Args extends unknown[] ? { [K in keyof Args]: InMode<Args[K], Mode> } : never;

/** A `T` whose arrays have stayed in Python. */
type WithoutArrays<T> = 0 extends 1 & T
  ? T
  : T extends Handle
    ? Keeping<T, undefined>
    : T extends Tensor
      ? Py.Held<T>
      : T extends Data
        ? T
        : T extends Map<infer Key, infer Item>
          ? Map<Key, WithoutArrays<Item>>
          : T extends Set<infer Item>
            ? Set<WithoutArrays<Item>>
            : T extends (infer Item)[]
              ? Item[] extends T
                ? WithoutArrays<Item>[]
                : { [K in keyof T]: K extends keyof unknown[] ? T[K] : WithoutArrays<T[K]> }
              : { [K in keyof T]: WithoutArrays<T[K]> };

type Kept<Mode, T> = Mode extends "value"
  ? Py.Converted<T>
  : Mode extends "handle"
    ? [T] extends [Handle]
      ? WithoutArrays<T>
      : Py.Held<T>
    : WithoutArrays<T>;

type KeepingCall<Args, Result, Default> = <Mode = undefined>(
  ...args: WithMode<Args, Mode>
) => Promise<Kept<unknown extends Mode ? Default : Mode extends undefined ? Default : Mode, Result>>;

type KeepingCalls<Signatures, Default> = Signatures extends [Signature<infer Args, infer Result>, ...infer Rest]
  ? KeepingCall<Args, Result, Default> & KeepingCalls<Rest, Default>
  : Signatures extends []
    ? unknown
    : (...args: Py.Unknown[]) => Promise<Py.Unknown>;

type KeepingMember<Owner, K extends keyof Owner, Default> = K extends "then"
  ? PromiseLike<WithoutArrays<Awaited<Owner>>>["then"]
  : K extends typeof Symbol.asyncIterator
    ? () => AsyncIterator<Owner extends AsyncIterable<infer Item> ? WithoutArrays<Item> : never>
    : K extends symbol
      ? Owner[K]
      : Keeping<Owner[K], Default>;

/**
 * A module that was imported with `result: "handle"`, or a handle from one. `Default` is the `result` option of its
 * calls, and where that is undefined only their arrays stay in Python.
 */
export type Keeping<T, Default> = 0 extends 1 & T
  ? T
  : { [K in keyof T]: KeepingMember<T, K, Default> } & (T extends (...args: never) => unknown
      ? KeepingCalls<SignaturesOf<T>, Default>
      : unknown);
