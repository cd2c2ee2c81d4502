/** The cause of a {@link TensorspanError}. A code keeps its meaning in every release; new ones may be added. */
export type ErrorCode =
  | "ERR_INVALID_ARGUMENT"
  | "ERR_SHAPE"
  | "ERR_DTYPE"
  | "ERR_DISPOSED"
  | "ERR_OUT_OF_MEMORY"
  | "ERR_TOO_LARGE"
  | "ERR_DLPACK"
  | "ERR_UNSUPPORTED"
  | "ERR_SYSTEM"
  | "ERR_FORMAT"
  | "ERR_CHECKSUM"
  | "ERR_FILE"
  | "ERR_ABORTED"
  | "ERR_DEVICE"
  | "ERR_NO_DEVICE"
  | "ERR_CUDA"
  | "ERR_VALUE"
  | "ERR_PROTOCOL"
  | "ERR_PYTHON"
  | "ERR_TIMEOUT"
  | "ERR_WORKER_EXITED"
  | "ERR_WORKER_CLOSED"
  | "ERR_CONNECT"
  | "ERR_NAME_IN_USE"
  | "ERR_QUEUE_FULL"
  | "ERR_CRASH_LOOP"
  | "ERR_PYTHON_NOT_FOUND"
  | "ERR_MISSING_MODULE"
  | "ERR_NOT_BUILT"
  | "ERR_SETUP";

/** The base of every error that this package throws. Branch on `code`, not on the message. */
export class TensorspanError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
TensorspanError.prototype.name = "TensorspanError";

/** A file that is damaged, or is no checkpoint. Its `code` is `ERR_CHECKSUM` or `ERR_FORMAT`. */
export class FormatError extends TensorspanError {}
FormatError.prototype.name = "FormatError";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
