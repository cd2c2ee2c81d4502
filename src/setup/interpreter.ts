import { findInterpreter, type Interpreter } from "../environment/discover.js";
import { checkPackages, workerRequirements } from "../environment/requirements.js";
import { TensorspanError } from "../errors.js";

export interface InterpreterOptions {
  /** An interpreter's path, a command on `PATH`, or an environment's folder. */
  python?: string | undefined;
  /** Requirements for a cached environment, which is made from the chosen interpreter on first use. */
  packages?: readonly string[] | undefined;
  /** Where relative paths and the search for `.venv` start. */
  cwd?: string | undefined;
  /** Variables to lay over the process's own; `undefined` removes one. */
  env?: NodeJS.ProcessEnv | undefined;
}

/** Chooses the Python for a worker. Unless `packages` is given, it only looks at files and starts no process. */
export async function resolveInterpreter(options: InterpreterOptions = {}): Promise<Interpreter> {
  const { python, cwd = process.cwd() } = options;
  if (python !== undefined && (typeof python !== "string" || python === "")) {
    const got = python === "" ? "an empty string" : `a value of type ${typeof python}`;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `python must be a path or a command name, but got ${got}.`);
  }
  const env = { ...process.env, ...options.env };
  const packages = options.packages === undefined ? undefined : checkPackages(options.packages, cwd);
  const found = findInterpreter({ python, cwd, env });
  if (!packages) return found;

  const [{ inspectUsablePython }, { cachedEnvironment }] = await Promise.all([
    import("./python.js"),
    import("./environments.js"),
  ]);
  const context = { env, verbose: false };
  const base = await inspectUsablePython(found, context);
  const path = await cachedEnvironment(base, [...workerRequirements, ...packages], context);
  return { path, source: "the packages option" };
}
