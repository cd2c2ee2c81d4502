import { describe } from "../arguments.js";
import { type ErrorCode, TensorspanError } from "../errors.js";
import { MAX_DEPTH } from "../protocol.js";

/** Collects a path as it unwinds, so that values which are fine pay nothing for one. */
export class BadValue extends Error {
  readonly #code: ErrorCode;
  readonly #steps: [container: unknown, step: string][] = [];

  /** No reason means that the nesting is too deep, which is how a cycle shows. */
  constructor(reason = "", code: ErrorCode = "ERR_VALUE") {
    super(reason);
    this.#code = code;
  }

  /** Returns `error`, with a step added to its path if it has one. */
  static inside(error: unknown, container: unknown, key: unknown): unknown {
    if (error instanceof BadValue) {
      const isName = typeof key === "string" && /^[A-Za-z_$][\w$]{0,59}$/.test(key);
      error.#steps.push([container, isName ? `.${key}` : `[${describe(key)}]`]);
    }
    return error;
  }

  /** Returns the error for the user in place of a `BadValue`, and any other error as it is. */
  static explain(error: unknown, action: string, root: string): unknown {
    if (!(error instanceof BadValue)) return error;
    const refuse = (path: string, reason: string): TensorspanError =>
      new TensorspanError(error.#code, `Cannot ${action} ${path}: ${reason}`);
    const seen = new Map<unknown, string>();
    let path = root;
    for (const [container, step] of error.#steps.toReversed()) {
      if (seen.has(container)) return refuse(path, `it is ${seen.get(container)}, a cycle.`);
      seen.set(container, path);
      path += step;
    }
    // A total is no fault of the value at which it ran out.
    if (error.#code === "ERR_TOO_LARGE" && error.#steps.length > 1) return refuse(root, error.message);
    return error.message ? refuse(path, error.message) : refuse(root, `it is nested over ${MAX_DEPTH} levels deep.`);
  }
}

/** Gives the depth inside one more container. */
export function deeper(depth: number): number {
  if (depth >= MAX_DEPTH) throw new BadValue();
  return depth + 1;
}

export function malformed(what: string): BadValue {
  return new BadValue(`it is malformed (${what}).`, "ERR_PROTOCOL");
}
