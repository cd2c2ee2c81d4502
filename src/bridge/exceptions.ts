// Turns a worker's ERROR message into an error, and what a callback threw into the fields of an ERROR message.
import { type ErrorCode, TensorspanError } from "../errors.js";
import { PythonError } from "./calls/errors.js";
import type { CallbackError, CallError } from "./messages.js";

/** The package to install for each module whose package has another name. */
const PACKAGES = new Map([
  ["sklearn", "scikit-learn"],
  ["skimage", "scikit-image"],
  ["PIL", "pillow"],
  ["cv2", "opencv-python"],
  ["yaml", "pyyaml"],
  ["zmq", "pyzmq"],
]);

export function packageOf(module: string): string {
  return PACKAGES.get(module) ?? module;
}

/** `cause` is what a callback threw, if the call failed because of that. */
export function errorFromWorker(
  { code, text, type, traceback, missing }: CallError,
  cause: unknown,
  installCommand: (packages: string[]) => string,
): TensorspanError {
  if (typeof code !== "string" || typeof text !== "string") {
    return new TensorspanError("ERR_PROTOCOL", "The worker reported an error, but not which.");
  }
  // Both sides have the same codes.
  if (code !== "ERR_PYTHON") return new TensorspanError(code as ErrorCode, text);
  // A dotted name means that the package is there, and only that part of it is not. No package's name ends in `_`.
  const isPackage = typeof missing === "string" && /^\w*[^\W_]$/.test(missing);
  const advice = isPackage ? `. If it is a package, install it with: ${installCommand([packageOf(missing)])}` : "";
  return new PythonError(String(type), text + advice, String(traceback), cause === undefined ? {} : { cause });
}

/** The message and the stack that Python shows for what a callback threw. */
export function describeThrown(thrown: unknown): Pick<CallbackError, "text" | "stack"> {
  try {
    const stack = thrown instanceof Error && typeof thrown.stack === "string" ? thrown.stack : "";
    return { text: String(thrown).toWellFormed(), stack: stack.toWellFormed() };
  } catch {
    return { text: "a value that cannot be printed", stack: "" };
  }
}
