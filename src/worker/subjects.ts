// What the worker's operations need to know about the values that they act on.
import { describe } from "../arguments.js";
import type { RequestOptions } from "../bridge/calls/options.js";
import { memberOf } from "../bridge/handles/proxy.js";
import { optionsToRead } from "../bridge/handles/result-forms.js";
import { TensorspanError } from "../errors.js";
import { Tensor } from "../tensor/index.js";
import { objectsIn } from "../tensor/internal.js";

/**
 * What Python gets for a value, which decides whether an assignment lasts: the object itself, a new array over shared
 * memory, a copy, or one worker's instance of a pool's module.
 */
export type Arrival = "object" | "view" | "copy" | "poolModule";

export function arrivalOf(value: unknown): Arrival {
  const member = memberOf(value);
  if (member) return member.reference.isInEveryWorker ? "poolModule" : "object";
  return value instanceof Tensor && value.isShared ? "view" : "copy";
}

/** Refuses a subject that `operation` would change only for the length of the call. */
export function checkAssignable(operation: string, subject: unknown): void {
  const member = memberOf(subject);
  if (member?.reference.isInEveryWorker) {
    const message = `Changing ${member.name} would reach only one of the pool's workers. Do it in the pool's setup.`;
    throw new TensorspanError("ERR_UNSUPPORTED", message);
  }
  if (member) return;
  const problem = `Expected the subject of ${operation} to be a handle, but got ${describe(subject)}.`;
  const advice = 'Python would change only a temporary object. Keep the original there with result: "handle".';
  throw new TensorspanError("ERR_INVALID_ARGUMENT", `${problem} ${advice}`);
}

/** The options for an operation on `subject`. Its arrays stay in Python if those of any handle in `subject` do. */
export function optionsToOperate(subject: unknown, options: RequestOptions | undefined): RequestOptions | undefined {
  for (const value of objectsIn(subject, false)) {
    const reference = memberOf(value)?.reference;
    if (reference?.keeps) return optionsToRead(reference, options);
  }
  return options;
}
