// JavaScript's iterables as Python's iterators. Python takes each step by a callback, so none is taken ahead.
import type { Readable } from "node:stream";
import { messageOf } from "../errors.js";

type AnyIterator = Iterator<unknown> | AsyncIterator<unknown>;
export type AnyIterable = Iterable<unknown> | AsyncIterable<unknown>;

/** What a step gives when there are no more items. */
export const ENDED = Symbol("ended");

export function isIterable(value: object): value is AnyIterable {
  const candidate: Partial<Iterable<unknown> & AsyncIterable<unknown>> = value;
  return typeof (candidate[Symbol.asyncIterator] ?? candidate[Symbol.iterator]) === "function";
}

export function isPromiseLike(value: unknown): value is PromiseLike<unknown> {
  const isObject = (typeof value === "object" && value !== null) || typeof value === "function";
  return isObject && typeof (value as Partial<PromiseLike<unknown>>).then === "function";
}

function iteratorOf(source: AnyIterable): AnyIterator {
  return Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
}

/** Streams from npm's copies of Node's classes count too. */
function isNodeStream(source: object): source is Readable {
  return ["pipe", "on", "destroy"].every((method) => typeof Reflect.get(source, method) === "function");
}

function ignore(): void {}

/** The walks that have not ended, by iterator or by stream. An iterator that is passed twice has one. */
const walks = new WeakMap<object, Walk>();

/** One pass over the items of an iterable. */
class Walk {
  /** How many references to the walk the workers have. */
  holders = 0;
  isStarted = false;
  /** Python has given the iterable back, so that closing it is the program's business again. */
  isHandedBack = false;
  readonly #key: object;
  readonly #open: () => AnyIterator;
  /** For each step that the source has yet to finish, the function that ends it early. */
  readonly #steps = new Set<(step: IteratorResult<unknown>) => void>();
  #iterator: AnyIterator | undefined;
  #hasEnded = false;

  constructor(key: object, open: () => AnyIterator) {
    this.#key = key;
    this.#open = open;
    walks.set(key, this);
  }

  static of(iterator: AnyIterator): Walk {
    return walks.get(iterator) ?? new Walk(iterator, () => iterator);
  }

  /** A stream is not locked or read until the first step. */
  static ofStream(stream: AnyIterable): Walk {
    // An error before the first step would be uncaught. That step throws it.
    if (isNodeStream(stream) && !walks.has(stream)) stream.on("error", ignore);
    return walks.get(stream) ?? new Walk(stream, () => iteratorOf(stream));
  }

  /** Gives the next item or `ENDED`, or a promise of that where the source gives one. */
  next(): unknown {
    if (this.#hasEnded) return ENDED;
    this.isStarted = true;
    this.isHandedBack = false;
    try {
      const step = (this.#iterator ??= this.#open()).next();
      return isPromiseLike(step) ? this.#awaitItem(step) : this.#itemOf(step);
    } catch (error) {
      this.#end();
      throw error;
    }
  }

  async #awaitItem(step: PromiseLike<IteratorResult<unknown>>): Promise<unknown> {
    let finish!: (step: IteratorResult<unknown>) => void;
    try {
      return this.#itemOf(
        await new Promise((resolve, reject) => {
          this.#steps.add((finish = resolve));
          step.then(resolve, reject);
        }),
      );
    } catch (error) {
      this.#end();
      throw error;
    } finally {
      this.#steps.delete(finish);
    }
  }

  #itemOf(step: IteratorResult<unknown>): unknown {
    if (!step.done) return step.value;
    this.#end();
    return ENDED;
  }

  async close(): Promise<void> {
    if (this.#hasEnded) return;
    this.#end();
    const isStepping = this.#steps.size > 0;
    for (const finish of this.#steps) finish({ done: true, value: undefined });
    // The iterator of a Node stream destroys it only from between two steps.
    if (isNodeStream(this.#key) && (isStepping || !this.isStarted)) this.#key.destroy();
    const returned = Promise.resolve((this.#iterator ??= this.#open()).return?.());
    // An async generator returns only after its step, which may be never.
    if (isStepping) returned.catch(ignore);
    else await returned;
  }

  #end(): void {
    this.#hasEnded = true;
    if (walks.get(this.#key) === this) walks.delete(this.#key);
  }
}

/** An iterable in one message. The worker calls it as it would a function, in the ways that protocol/README.md lists. */
export class PassedIterable {
  readonly name: string;
  /** Whether Python may walk it more than once. */
  readonly isRepeatable: boolean;
  /** Whether Python has asked for an item, which a call that ran again might miss. */
  isUsed = false;
  readonly #source: AnyIterable;
  /** The only walk. For a repeatable iterable it is the first, until Python has opened that. */
  #walk: Walk | undefined;

  /** `walk` is given for one walk of a repeatable iterable. */
  constructor(source: AnyIterable, walk?: Walk) {
    this.#source = source;
    const name: unknown = Reflect.get(source, Symbol.toStringTag) ?? source.constructor?.name;
    this.name = typeof name === "string" && name ? name.toWellFormed() : "Object";
    if (walk || isNodeStream(source) || source instanceof ReadableStream) {
      this.#walk = walk ?? Walk.ofStream(source);
      this.isRepeatable = false;
    } else {
      // Sources such as `readline` lose the items that come before they have been asked for an iterator.
      const iterator = iteratorOf(source);
      this.#walk = Walk.of(iterator);
      this.isRepeatable = !Object.is(iterator, source);
    }
    this.#walk.isHandedBack = false;
  }

  answer(request: unknown): unknown {
    this.isUsed = true;
    if (!this.isRepeatable) return request === "close" ? this.#walk?.close() : this.#walk?.next();
    const first = this.#walk;
    this.#walk = undefined;
    if (first) first.holders--;
    return new PassedIterable(this.#source, first ?? Walk.of(iteratorOf(this.#source)));
  }

  /** Returns the iterable, for a value from Python that refers to it. */
  handBack(): AnyIterable {
    if (this.#walk) this.#walk.isHandedBack = true;
    return this.#source;
  }

  hold(): void {
    if (this.#walk) this.#walk.holders++;
  }

  /** `wasDropped` is false where Python never got the iterable, or has gone. An untouched one can then be passed again. */
  release(wasDropped: boolean): void {
    const walk = this.#walk;
    if (!walk || --walk.holders > 0 || walk.isHandedBack || !(wasDropped || walk.isStarted)) return;
    walk.close().catch((error: unknown) => {
      process.emitWarning(
        `Closing the ${this.name} that Python dropped failed: ${messageOf(error)}`,
        "TensorspanWarning",
      );
    });
  }
}
