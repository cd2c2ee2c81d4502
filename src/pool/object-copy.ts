import { Failure } from "../bridge/calls/failure.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { memberOf, toProxy } from "../bridge/handles/proxy.js";
import { Member, type Reference } from "../bridge/handles/reference.js";
import { keep } from "../tensor/index.js";
import type { ObjectCopier } from "./settings.js";

interface Pool {
  call(target: string, args: unknown[], options: RequestOptions, isBounded: boolean): Promise<unknown>;
}

/**
 * A call that has handles of several workers runs in the worker of the first, which gets copies of the other objects.
 * This class is one such copy, from when the object is offered until the call settles. No bytes pass through Node.
 */
export class ObjectCopy {
  /** The Python function that makes the copy. */
  readonly takeTarget: string;
  /** Resolves with that function's arguments once the object has been offered, or with a `Failure`. It never rejects. */
  readonly takeArgs: Promise<unknown[] | Failure>;
  /** The copy, once it has been made. The call gets it in place of the original. */
  reference: Reference | undefined;
  #offer: Reference | undefined;
  readonly #abandoned = new AbortController();

  /** The original's worker offers it in turn: after the calls already made there, and before later ones. */
  constructor(original: Reference, pool: Pool, copier: ObjectCopier) {
    const { signal } = this.#abandoned;
    const offering = pool.call(copier.offer, [toProxy(new Member(original, []))], { signal }, false);
    this.takeTarget = copier.take;
    this.takeArgs = offering.then(
      (result) => {
        // `ObjectCopier.offer` promises this shape.
        const [offer, args] = result as [Disposable, unknown[]];
        this.#offer = memberOf(keep(offer))?.reference;
        if (signal.aborted) this.dispose();
        return args;
      },
      (error: unknown) => new Failure(error),
    );
  }

  dispose(): void {
    this.#abandoned.abort();
    this.#offer?.release();
    this.reference?.release();
  }
}
