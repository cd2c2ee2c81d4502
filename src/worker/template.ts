// The tag `py.eval`. It sends a template's text and its values apart, and the worker never joins them.
import { describe } from "../arguments.js";
import { CALL_SETTINGS, type CallOptions, checkCallOptions } from "../bridge/calls/options.js";
import type { Caller } from "../bridge/handles/reference.js";
import { TensorspanError } from "../errors.js";
import { isPlain } from "../tensor/internal.js";
import { arrivalOf, optionsToOperate } from "./subjects.js";

type Options = Omit<CallOptions, "kwargs">;

/** The text of a template literal, whose arrays are frozen and whose `raw` is hidden. Undefined for anything else. */
function partsOf(strings: unknown, valueCount: number): unknown[] | undefined {
  if (!Array.isArray(strings) || !Object.isFrozen(strings)) return undefined;
  const raw = Object.getOwnPropertyDescriptor(strings, "raw");
  const parts: unknown = raw?.enumerable === false ? raw.value : undefined;
  if (!Array.isArray(parts) || !Object.isFrozen(parts) || parts.length !== valueCount + 1) return undefined;
  return parts.every((part) => typeof part === "string") ? parts : undefined;
}

async function evaluate(
  caller: Pick<Caller, "call">,
  strings: unknown,
  values: unknown[],
  options?: Options,
): Promise<unknown> {
  const parts = partsOf(strings, values.length);
  if (!parts) {
    throw new TensorspanError(
      "ERR_INVALID_ARGUMENT",
      `Expected py.eval to be the tag of a template, as in py.eval\`\${a} + 1\`, but it was called with ${describe(strings)}. ` +
        'To run source text that you trust, call "builtins:eval" or "builtins:exec".',
    );
  }
  const kwargs = { parts, arrivals: values.map(arrivalOf) };
  return await caller.call("@eval", values, optionsToOperate(values, { ...options, kwargs }));
}

/** Evaluates a template. Given options in place of one, it returns a tag that evaluates with those. */
export function evaluateOrConfigure(caller: Pick<Caller, "call">, first: unknown, values: unknown[]): unknown {
  const isOptions = typeof first === "object" && first !== null && isPlain(first) && !("raw" in first);
  if (!isOptions || values.length > 0) return evaluate(caller, first, values);
  const options = { ...first };
  checkCallOptions(options, CALL_SETTINGS);
  return (strings: unknown, ...given: unknown[]) => evaluate(caller, strings, given, options);
}
