import { addon } from "../native/addon.js";
import { forgottenCount } from "./reference.js";

const LEAST_GROWTH = 256 * 2 ** 20;
/** A large model leaves little room beside it, so this is far less than a doubling. */
const SHARE_OF_GROWTH = 1 / 8;

/** A handle is a few bytes to V8, whatever Python keeps for it. So the growth of one worker's memory prompts V8. */
export class HandleCollector {
  /** The worker's memory at the latest collection, less what forgotten handles have given back since. */
  #settled = 0;
  #forgottenBefore = 0;

  noteMemory(bytes: number): void {
    // Memory that falls with no handle forgotten was disposed, and a program that repeats that needs no collection.
    if (forgottenCount() > this.#forgottenBefore) this.#settled = Math.min(this.#settled, bytes);
    if (bytes - this.#settled < Math.max(LEAST_GROWTH, this.#settled * SHARE_OF_GROWTH)) return;
    this.#settled = bytes;
    this.#forgottenBefore = forgottenCount();
    addon.collectNow();
  }
}
