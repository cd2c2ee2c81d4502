// On Ray, a call may have handles of several workers. It runs with the first, and gets copies of the others' objects.
import { Failure } from "../bridge/caller.js";
import { memberOf, toProxy } from "../bridge/handle.js";
import type { RequestOptions } from "../bridge/options.js";
import { Member, type Reference } from "../bridge/reference.js";
import { keep } from "../tensor/index.js";

const OFFER = "tensorspan._ray.moves:offer";
export const TAKE = "tensorspan._ray.moves:take";

interface Queue {
  call(target: string, args: unknown[], options: RequestOptions, isBounded: boolean): Promise<unknown>;
}

/** One object on its way to the worker that runs a call. Node sees only a ticket for it. */
export class Move {
  /** The arguments for `TAKE`, once its own worker has stored the object, or a `Failure`. It never rejects. */
  readonly ticket: Promise<unknown[] | Failure>;
  /** What the call gets in its place. */
  copy: Reference | undefined;
  #offer: Reference | undefined;
  readonly #abandoned = new AbortController();

  /** The object is stored in its worker's turn: after the calls already made there, and before later ones. */
  constructor(reference: Reference, dispatcher: Queue) {
    const { signal } = this.#abandoned;
    const offering = dispatcher.call(OFFER, [toProxy(new Member(reference, []))], { signal }, false);
    this.ticket = offering.then(
      (result) => {
        // It is what `offer` returns.
        const [offer, ticket] = result as [Disposable, unknown[]];
        this.#offer = memberOf(keep(offer))?.reference;
        if (signal.aborted) this.dispose();
        return ticket;
      },
      (error: unknown) => new Failure(error),
    );
  }

  dispose(): void {
    this.#abandoned.abort();
    this.#offer?.release();
    this.copy?.release();
  }
}
