/** What a file records about a tensor besides its data. A `Map` only where a key is not text. */
export type Attributes = Readonly<Record<string, unknown>> | ReadonlyMap<unknown, unknown>;

/** A part is always a `Tensor`. This file cannot name that class, whose own file defines a subclass of `Composite`. */
export interface Part extends Disposable {
  readonly isDisposed: boolean;
  dispose(): void;
}

/** These are the fields of the core's `Item`. Empty text stands for a dtype or a type that is absent. */
export interface ItemDescription<P> {
  layout: string;
  dtype: string;
  shape: readonly number[];
  attributes: Attributes | null;
  parts: { role: string; type: string; tensor: P }[];
}

export let descriptionOf: <P extends Part>(composite: Composite<P>) => ItemDescription<P>;

/**
 * A composite is a sparse, quantized or raw tensor, which is made of dense parts. Its parts are what a scope tracks, and it finds them through the fields of a
 * subclass, so returning the whole keeps them all, and returning one part keeps that one.
 */
export abstract class Composite<P extends Part> implements Disposable {
  /** Of the whole, in elements. */
  readonly shape: readonly number[];
  readonly attributes: Attributes;
  readonly #description: ItemDescription<P>;

  static {
    descriptionOf = (composite) => composite.#description;
  }

  /** @internal */
  protected constructor(description: ItemDescription<P>) {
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
