import { packageOf } from "../bridge/exceptions.js";
import { parseReport } from "../connection/report.js";
import { refuseFreeThreaded } from "../environment/free-threaded.js";
import { type Interpreter, setupAdvice } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { VERSION } from "../protocol.js";

/** Gives the address of one of the worker's ZeroMQ sockets, and throws if it did not report that one. */
export type Addresses = (socket: "calls" | "replies") => string;

/** Reads the line that a worker writes at start-up. Throws what it reports to be wrong, with the fix. */
export function readReport(line: string, interpreter: Interpreter): Addresses {
  const { tooOld, freeThreaded, missing, notBuilt, protocol, ...addresses } = parseReport(line);
  const python = `${interpreter.path} (from ${interpreter.source})`;
  if (typeof tooOld === "string") {
    const advice = "Choose another with the python option or TENSORSPAN_PYTHON.";
    throw new TensorspanError(
      "ERR_PYTHON_NOT_FOUND",
      `${python} is Python ${tooOld}, and 3.11 or later is needed. ${advice}`,
    );
  }
  if (typeof freeThreaded === "string") throw refuseFreeThreaded(interpreter, freeThreaded);
  if (Array.isArray(missing)) {
    const packages = missing.map((module) => packageOf(String(module)));
    const advice = setupAdvice(interpreter, packages);
    throw new TensorspanError("ERR_MISSING_MODULE", `${python} lacks ${packages.join(", ")}. ${advice}`);
  }
  if (typeof notBuilt === "string") {
    const advice = "Run `npx tensorspan setup` to build it.";
    throw new TensorspanError("ERR_NOT_BUILT", `${python} cannot load tensorspan's extension: ${notBuilt}\n${advice}`);
  }
  const unexpected = (): TensorspanError =>
    new TensorspanError(
      "ERR_PROTOCOL",
      `Expected a worker that speaks protocol ${VERSION}, but it said: ${line.trim()}`,
    );
  if (protocol !== VERSION) throw unexpected();
  return (socket) => {
    const address = addresses[socket];
    if (typeof address !== "string") throw unexpected();
    return address;
  };
}
