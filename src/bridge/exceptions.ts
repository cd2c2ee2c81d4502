// Turns a worker's ERROR message into an error, and what a callback threw into the fields of an ERROR message.
import { type ErrorCode, TensorspanError } from "../errors.js";
import { MAX_DEPTH } from "../protocol.js";
import { indentedTraceback, PythonError, type PythonErrorOptions } from "./calls/errors.js";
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

/** What the fields of an ERROR message refer to. */
export interface ErrorReferents {
  decode(wire: unknown): unknown;
  /** What a callback threw, by its index among the message's references. */
  thrown(index: number): unknown;
}

function listOf(field: unknown): unknown[] {
  return Array.isArray(field) ? field : [];
}

function readAttributes(namesAndValues: unknown[], referents: ErrorReferents): [string, unknown][] {
  const entries: [string, unknown][] = [];
  for (let i = 0; i + 1 < namesAndValues.length; i += 2) {
    try {
      entries.push([String(namesAndValues[i]), referents.decode(namesAndValues[i + 1])]);
    } catch {
      // An attribute that JavaScript cannot hold must not hide the error.
    }
  }
  return entries;
}

function readDetails(details: unknown, referents: ErrorReferents, depth: number): PythonErrorOptions {
  const [bases, attributes, cause, members] = depth < MAX_DEPTH ? listOf(details) : [];
  const readMember = (link: unknown): unknown =>
    typeof link === "number" ? referents.thrown(link) : readLinked(listOf(link), referents, depth);
  const entries = readAttributes(listOf(attributes), referents);
  if (Array.isArray(members)) entries.push(["exceptions", members.map(readMember)]);
  return {
    bases: listOf(bases).map(String),
    attributes: Object.fromEntries(entries),
    ...(typeof cause === "number" && { cause: referents.thrown(cause) }),
    ...(Array.isArray(cause) && { chained: readLinked(cause, referents, depth) }),
  };
}

/** Reads a cause, or a member of a group. No JavaScript has thrown it, so its stack has only Python's frames. */
function readLinked(
  [type, text, traceback, details]: unknown[],
  referents: ErrorReferents,
  depth: number,
): PythonError {
  const options = readDetails(details, referents, depth + 1);
  const error = new PythonError(String(type), String(text), String(traceback), options);
  error.stack = `${error.name}: ${error.message}\n${indentedTraceback(error)}`;
  return error;
}

export function errorFromWorker(
  { code, text, type, traceback, missing, details }: CallError,
  referents: ErrorReferents,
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
  return new PythonError(String(type), text + advice, String(traceback), readDetails(details, referents, 0));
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
