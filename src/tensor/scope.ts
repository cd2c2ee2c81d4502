import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { invalidArgument } from "../arguments.js";
import { isDisposable, isObject, objectsIn } from "./tree.js";

const context = new AsyncLocalStorage<Scope>();
const owners = new WeakMap<object, Scope>();
let openScopes = 0;

/** A method under this key is called in place of `Symbol.dispose`, which may complain of how `using` was used. */
export const disposeQuietly = Symbol("tensorspan.disposeQuietly");

/** A scope holds what one call of {@link scope} will dispose. */
export class Scope {
  readonly #parent = currentScope();
  /** Undefined once the scope has ended. */
  #members: Set<Disposable> | undefined = new Set();
  /** Groups that are being tracked over several turns of the event loop. The scope's end spares all of such a group. */
  arriving: Set<readonly Disposable[]> | undefined;

  constructor() {
    openScopes++;
  }

  get isOpen(): boolean {
    return this.#members !== undefined;
  }

  /** Takes `item` from any other scope, and disposes it when this one ends. If it has ended, `item` lives on. */
  track<T extends Disposable>(item: T): T {
    if (!this.#members) return item;
    untrack(item);
    this.#members.add(item);
    owners.set(item, this);
    return item;
  }

  forget(item: Disposable): void {
    this.#members?.delete(item);
    owners.delete(item);
  }

  /** Passes what `result` holds to the enclosing scope, and disposes the rest. */
  end(result: unknown): void {
    const members = this.#members;
    if (!members) return;
    if (this.arriving) for (const group of this.arriving) for (const item of group) this.forget(item);
    try {
      for (const item of members.size > 0 ? heldBy(result) : []) {
        if (!members.has(item)) continue;
        this.forget(item);
        this.#parent?.track(item);
      }
    } finally {
      this.#members = undefined;
      // On Node 20, every promise in the process is slower while the storage is enabled.
      if (--openScopes === 0) context.disable();
      for (const item of members) owners.delete(item);
      disposeAll([...members].toReversed());
    }
  }
}

/** Gives the innermost scope around the caller, if it is still open. */
export function currentScope(): Scope | undefined {
  if (openScopes === 0) return undefined;
  const current = context.getStore();
  return current?.isOpen ? current : undefined;
}

/** Takes `item` out of its scope. Calling it on disposal keeps a long-lived scope from growing. */
export function untrack(item: Disposable): void {
  if (openScopes > 0) owners.get(item)?.forget(item);
}

function heldBy(tree: unknown): Disposable[] {
  return [...objectsIn(tree, true)].filter(isDisposable);
}

export function disposablesIn(tree: unknown): Disposable[] {
  return [...objectsIn(tree, false)].filter(isDisposable);
}

/** One failure does not spare the rest. The first is thrown at the end. */
function disposeAll(items: Iterable<Disposable & { [disposeQuietly]?: () => void }>): void {
  const errors: unknown[] = [];
  for (const item of items) {
    try {
      (item[disposeQuietly] ?? item[Symbol.dispose]).call(item);
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  if (types.isPromise(value)) return true;
  return isObject(value) && !isDisposable(value) && typeof (value as { then?: unknown }).then === "function";
}

/**
 * Runs `fn`, then disposes every tensor and handle that it made and neither returned nor passed to {@link keep}.
 * An async `fn` is followed across its awaits. What it returns passes to the enclosing scope, if there is one.
 *
 * @example
 * const labels = await scope(async () => (await model.predict(tensor(pixels))).astype("int32"));
 */
export function scope<T>(fn: () => PromiseLike<T>): Promise<T>;
export function scope<T>(fn: () => T): T;
export function scope(fn: () => unknown): unknown {
  if (typeof fn !== "function") throw invalidArgument("the argument of scope", "a function", fn);
  const opened = new Scope();
  const succeed = (result: unknown): unknown => {
    opened.end(result);
    return result;
  };
  const fail = (error: unknown): never => {
    opened.end(undefined);
    throw error;
  };
  try {
    const outcome = context.run(opened, () => {
      const result = fn();
      // The promise is resolved inside the context, because a lazy thenable starts its work in `then`.
      return isThenable(result) ? Promise.resolve(result) : result;
    });
    return types.isPromise(outcome) ? outcome.then(succeed, fail) : succeed(outcome);
  } catch (error) {
    return fail(error);
  }
}

/**
 * Takes every tensor and handle in `tree` out of its scope, so that no scope disposes it. Returns `tree`.
 *
 * @example
 * scope(() => cache.set("mask", keep(ones([8, 8]))));
 */
export function keep<T>(tree: T): T {
  if (openScopes > 0) for (const item of heldBy(tree)) untrack(item);
  return tree;
}

/**
 * Disposes every tensor, handle and other disposable in `tree`, through arrays, maps, sets and plain objects.
 *
 * @example
 * dispose({ images, labels: [train, test] });
 */
export function dispose(tree: unknown): void {
  disposeAll(disposablesIn(tree));
}
