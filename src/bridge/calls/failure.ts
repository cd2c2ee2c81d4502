import { TensorspanError } from "../../errors.js";
import { replaceStack } from "./errors.js";

/** The outcome of a call that has failed. It travels as a value until it reaches the function that awaits the call. */
export class Failure {
  readonly error: unknown;
  readonly #isOurs: boolean;

  /** `isOurs` is false for an error of the user's, such as a signal's reason, which is then thrown untouched. */
  constructor(error: unknown, isOurs = true) {
    this.error = error;
    this.#isOurs = isOurs;
  }

  /** Returns the error, with a stack that starts at the function that calls `below`, which by default is this method. */
  // oxlint-disable-next-line typescript/unbound-method -- it only marks where the stack starts
  toThrow(below: (...args: never) => unknown = this.toThrow): unknown {
    if (this.#isOurs && this.error instanceof TensorspanError) replaceStack(this.error, below);
    return this.error;
  }
}
