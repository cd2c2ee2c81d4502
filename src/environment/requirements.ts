import { resolve } from "node:path";
import { TensorspanError } from "../errors.js";

/** What every worker imports. A test keeps it equal to `dependencies` in pyproject.toml. */
export const workerRequirements: readonly string[] = ["pyzmq>=25", "msgspec>=0.18", "numpy>=1.26", "ml_dtypes>=0.5"];

/** Checks that each package is a requirement or a path, never an installer's option, and makes paths absolute. */
export function checkPackages(packages: unknown, cwd: string): string[] {
  if (!Array.isArray(packages)) {
    const message = `packages must be an array such as ["torch"], but got a value of type ${typeof packages}.`;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", message);
  }
  return Array.from(packages, (item: unknown, index) => {
    if (typeof item === "string" && /^[\w./]\P{Cc}*$/u.test(item)) {
      return item.startsWith(".") ? resolve(cwd, item) : item;
    }
    const got = typeof item === "string" ? JSON.stringify(item) : `a value of type ${typeof item}`;
    const message = `packages[${index}] must be a requirement such as "torch>=2.4" or a path, but got ${got}.`;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", message);
  });
}
