import { LinkedList } from "../linked-list.js";
import type { PoolCall } from "./pool-call.js";

/** The calls that one worker has been given and has not answered, those cancelled and those sent ahead included. */
export class GivenCalls {
  readonly #calls = new LinkedList<PoolCall>();

  get size(): number {
    return this.#calls.size;
  }

  /** Adds a call, unless it is here already. `requestId` is as in `PoolCall`. */
  set(call: PoolCall, requestId: number): void {
    call.givenLink ??= this.#calls.add(call);
    call.requestId = requestId;
  }

  delete(call: PoolCall): void {
    if (call.givenLink) this.#calls.remove(call.givenLink);
    call.givenLink = undefined;
  }

  list(): PoolCall[] {
    return [...this.#calls];
  }
}
