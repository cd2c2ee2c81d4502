// `Tensor` imports a subclass of `Composite`, so importing more than types here could leave that without its base.
import type { Tensor } from "./tensor.js";

/** What a file records about a tensor besides its data. A `Map` only where a key is not text. */
export type Attributes = Readonly<Record<string, unknown>> | ReadonlyMap<unknown, unknown>;

/** The core's `Item`. Empty text stands for a dtype or a type that is absent. */
export interface Description {
  layout: string;
  dtype: string;
  shape: readonly number[];
  attributes: Attributes | null;
  parts: { role: string; type: string; tensor: Tensor }[];
}

export let descriptionOf: (composite: Composite) => Description;

/**
 * A tensor that is made of others. Its parts are what a scope tracks, and it finds them through the fields of a
 * subclass, so returning the whole keeps them all, and returning one part keeps that one.
 */
export abstract class Composite implements Disposable {
  /** Of the whole, in elements. */
  readonly shape: readonly number[];
  readonly attributes: Attributes;
  readonly #description: Description;

  static {
    descriptionOf = (composite) => composite.#description;
  }

  /** @internal */
  protected constructor(description: Description) {
    this.#description = description;
    this.shape = Object.freeze(description.shape);
    this.attributes = description.attributes ??= {};
  }

  get isDisposed(): boolean {
    return this.#description.parts.some(({ tensor }) => tensor.isDisposed);
  }

  /** Disposes every part. Safe to repeat. */
  dispose(): void {
    for (const { tensor } of this.#description.parts) tensor.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
