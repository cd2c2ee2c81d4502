// What the worker's operations need to know about the values that they act on.
import type { RequestOptions } from "../bridge/calls/options.js";
import { memberOf } from "../bridge/handles/proxy.js";
import { optionsToRead } from "../bridge/handles/result-forms.js";
import { Tensor } from "../tensor/index.js";
import { graphOf, objectsIn } from "../tensor/internal.js";

/** What Python gets for a value, which decides whether an assignment lasts. protocol/README.md describes each. */
export type Arrival = "object" | "graph" | "view" | "poolModule" | "copy";

export function arrivalOf(value: unknown): Arrival {
  const member = memberOf(value);
  if (member) return member.reference.isInEveryWorker ? "poolModule" : "object";
  if (!(value instanceof Tensor)) return "copy";
  if (graphOf(value)) return "graph";
  return value.isShared ? "view" : "copy";
}

/** The options for an operation on `subject`. Its arrays stay in Python if those of any handle in `subject` do. */
export function optionsToOperate(subject: unknown, options: RequestOptions | undefined): RequestOptions | undefined {
  for (const value of objectsIn(subject, false)) {
    const reference = memberOf(value)?.reference;
    if (reference?.keeps) return optionsToRead(reference, options);
  }
  return options;
}
