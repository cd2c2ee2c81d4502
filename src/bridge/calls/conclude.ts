import { loadingArrow } from "../../codec/apache-arrow.js";
import type { Trace } from "./diagnostics.js";
import { Failure } from "./failure.js";

/** Reports a call's outcome, and gives what the call resolves with or throws its error. Call it from the async function that has awaited the outcome. */
export function concludeCall(outcome: unknown, trace: Trace | undefined): unknown {
  trace?.publish(outcome);
  if (outcome instanceof Failure) throw outcome.toThrow(concludeCall);
  return loadingArrow ? loadingArrow.then(() => outcome) : outcome;
}
