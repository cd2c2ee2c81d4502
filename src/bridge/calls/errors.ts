import { TensorspanError } from "../../errors.js";
import type { Exit } from "../../process/worker-process.js";

const STDERR_LINES = 20;

export interface PythonErrorOptions extends ErrorOptions {
  attributes?: Record<string, unknown>;
  bases?: readonly string[];
  /** The `cause`, where that is the next exception of Python's chain, which the traceback shows already. */
  chained?: PythonError;
}

/** An exception that Python raised. Its `stack` has Python's traceback above the JavaScript frames. */
export class PythonError extends TensorspanError {
  /** The name of the exception's class, such as `"ValueError"`. */
  readonly type: string;
  /** The traceback as Python prints it, with chained exceptions. */
  declare readonly traceback: string;
  /** The names of the classes that the exception's class inherits from, nearest first, such as `"LookupError"`. */
  declare readonly bases: readonly string[];
  /** Copies of the exception's `args` and public attributes. One that is no data, or is very large, is a label such as `"<Linear>"`. */
  // oxlint-disable-next-line typescript/no-explicit-any -- Python's values have no type until the caller gives one
  declare readonly attributes: Record<string, any>;

  constructor(type: string, text: string, traceback: string, options: PythonErrorOptions = {}) {
    const { attributes = {}, bases = [], chained } = options;
    super("ERR_PYTHON", text ? `${type}: ${text}` : type, options);
    this.type = type;
    // These are not enumerable, or printing the error would repeat what its stack says.
    Object.defineProperties(this, {
      traceback: { value: traceback },
      bases: { value: bases },
      attributes: { value: attributes },
    });
    if (chained) defineUnprintedCause(this, chained);
  }
}
PythonError.prototype.name = "PythonError";

/** Node prints any `cause` that is a value, enumerable or not, but calls no getter. */
function defineUnprintedCause(error: Error, cause: unknown): void {
  Object.defineProperty(error, "cause", {
    get: () => cause,
    set(value) {
      cause = value;
    },
    configurable: true,
  });
}

/** The worker's process ended while it was still wanted. */
export class WorkerExitedError extends TensorspanError {
  readonly signal: NodeJS.Signals | null;
  readonly exitCode: number | null;
  /** The end of what the worker wrote to stderr. */
  declare readonly stderr: string;

  /** @internal `circumstance` completes a sentence that starts "The worker exited with code 1". */
  constructor(exit: Exit, circumstance: string) {
    // Only its parent learns how a process ended.
    const ended = exit.exitCode === null ? "ended" : `exited with code ${exit.exitCode}`;
    const how = exit.signal ? `was killed by ${exit.signal}` : ended;
    const lines = exit.stderr.trimEnd().split("\n").slice(-STDERR_LINES);
    const quoted = lines.map((line) => `  ${line.slice(0, 300).replaceAll(/(?!\t)\p{Cc}/gu, " ")}`).join("\n");
    super(
      "ERR_WORKER_EXITED",
      `The worker ${how}${circumstance}.${exit.stderr ? ` Its stderr ended:\n${quoted}` : ""}`,
    );
    this.signal = exit.signal;
    this.exitCode = exit.exitCode;
    Object.defineProperty(this, "stderr", { value: exit.stderr });
  }
}
WorkerExitedError.prototype.name = "WorkerExitedError";

/** The exit of a worker that is not a child of this process, and so whose exit code is unknown. */
export const UNKNOWN_EXIT: Exit = { signal: null, exitCode: null, stderr: "" };

/** Why a worker takes no more calls, in the form of a function that makes the error for the call named `call`. */
export type EndReason = (call: string, wasPending: boolean) => TensorspanError;

/** The words that end the message of an `EndReason`. */
export function consequence(call: string, wasPending: boolean): string {
  return `so ${call} ${wasPending ? "did not finish" : "cannot run"}`;
}

/** The reason for a worker that ended while it was still wanted. `circumstance` is as for `WorkerExitedError`. */
export function exitedReason(exit: Exit, circumstance: string): EndReason {
  return (call, wasPending) => new WorkerExitedError(exit, `${circumstance}, ${consequence(call, wasPending)}`);
}

/** The reason for a worker, a connection or a pool that the user has closed. */
export function closedReason(subject: "worker" | "connection" | "pool"): EndReason {
  return (call, wasPending) =>
    new TensorspanError(
      "ERR_WORKER_CLOSED",
      wasPending
        ? `The ${subject} was closed before ${call} finished.`
        : `The ${subject} is closed, so ${call} cannot run.`,
    );
}

/** This error is named like the reason that `AbortSignal.timeout` gives, so that one check covers both. */
export class TimeoutError extends TensorspanError {
  constructor(call: string, milliseconds: number) {
    super("ERR_TIMEOUT", `${call} did not finish within ${milliseconds} ms.`);
  }
}
TimeoutError.prototype.name = "TimeoutError";

export function indentedTraceback(error: PythonError): string {
  return error.traceback.trimEnd().replaceAll(/^/gm, "    ");
}

/**
 * Replaces the stack of an error that was made when a message arrived with that of the code awaiting it. V8 finds
 * those frames only now, so a call that succeeds never pays for a stack.
 */
export function replaceStack(error: TensorspanError, below: (...args: never) => unknown): void {
  Error.captureStackTrace(error, below);
  if (!(error instanceof PythonError) || error.stack === undefined) return;
  const end = error.stack.indexOf(error.message) + error.message.length;
  error.stack = `${error.stack.slice(0, end)}\n${indentedTraceback(error)}${error.stack.slice(end)}`;
}
