import { addon } from "../../native/addon.js";
import { forgottenCount } from "./reference.js";

const LEAST_GROWTH = 256 * 2 ** 20;
/** A large model leaves little room beside it, so the growth that prompts a collection is far less than a doubling. */
const SHARE_OF_GROWTH = 1 / 8;

/** A handle is a few bytes to V8, whatever Python keeps for it. So this class runs V8's collector when a worker's memory grows. */
export class HandleCollector {
  /** The worker's memory at the latest collection, less what forgotten handles have given back since. */
  #baseline = 0;
  #forgottenBefore = 0;

  noteMemory(bytes: number): void {
    // Memory that falls with no handle forgotten was disposed, and a program that repeats that needs no collection.
    if (forgottenCount() > this.#forgottenBefore) this.#baseline = Math.min(this.#baseline, bytes);
    if (bytes - this.#baseline < Math.max(LEAST_GROWTH, this.#baseline * SHARE_OF_GROWTH)) return;
    this.#baseline = bytes;
    this.#forgottenBefore = forgottenCount();
    addon.collectNow();
  }
}
