// How the results of a module that was imported with `result: "handle"`, and of the handles from it, stay in Python.
import type { RequestOptions } from "../calls/options.js";
import type { Reference } from "./reference.js";

/** The options for reading an attribute or an item of a reference's object, or for a step of its iteration. */
export function optionsToRead(reference: Reference | undefined, options?: RequestOptions): RequestOptions | undefined {
  if (reference?.keeps === undefined) return options;
  return { ...options, result: options?.result ?? "arrays", handlesKeepArrays: true };
}

/** The options for calling a reference's object, or a member of it. */
export function optionsToCall(reference: Reference, options?: RequestOptions): RequestOptions | undefined {
  if (reference.keeps !== "results") return optionsToRead(reference, options);
  return { ...options, result: options?.result ?? "handle", handlesKeepArrays: true };
}
