import { TensorspanError } from "../errors.js";
import { FROM_PATH, type Interpreter } from "./discover.js";

/** The last line of its message is the advice. */
export function refuseFreeThreaded({ path, source }: Interpreter, version: string): TensorspanError {
  const problem =
    `${path} (from ${source}) is a free-threaded build of Python ${version}. ` +
    "tensorspan cannot run on one, because its extension uses the standard build's stable ABI.";
  // Only the option comes before the variable in the search, and set-up sees only the variable.
  const choice = source === "the python option" ? "leave out the python option, set" : "set";
  const environment = `make a virtual environment with it, ${choice} TENSORSPAN_PYTHON to that folder`;
  const step = source === FROM_PATH ? "put it on PATH under a name such as python3.12" : environment;
  const advice = `Take a standard build of Python 3.11 or later, ${step}, and run: npx tensorspan setup`;
  return new TensorspanError("ERR_PYTHON_NOT_FOUND", `${problem}\n${advice}`);
}
