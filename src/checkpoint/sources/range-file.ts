import { constants } from "node:os";
import { FormatError, messageOf, type TensorspanError } from "../../errors.js";
import { toError } from "../../native/addon.js";
import type { OpenedFile } from "../../native/suppliers.js";

/** Takes the next bytes of a range, which do not change afterwards. */
export type Write = (bytes: Uint8Array) => void;

/** A file that JavaScript reads for the core. */
export interface RangeFile extends OpenedFile {
  /** The range is in the file. Resolves once all of it has been written, in order. */
  read(offset: number, size: number, write: Write, signal: AbortSignal): Promise<void>;
  /** For a file whose reads may be of different versions: rejects if it can tell that the file has changed. */
  confirm?: ((signal: AbortSignal) => Promise<void>) | undefined;
  /** Absent for a file that has no folder. */
  openBeside?: (name: string, signal: AbortSignal) => Promise<RangeFile>;
  close?: () => void;
}

/** How much of a file is taken when it is opened. It is `kStartSize` in native/core/file/supplier.h. */
export const START_SIZE = 64 << 10;

/** An `ERR_FILE`. `code` is the system's name for the reason, which `cause.code` gets if the system knows it. */
export function cannotRead(name: string, reason: string, code: unknown): TensorspanError {
  const errno = new Map<unknown, number>(Object.entries(constants.errno)).get(code) ?? constants.errno.EIO;
  return toError("ERR_FILE", `Cannot read ${name}: ${reason.replace(/\.$/, "")}.`, errno);
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

export function changed(name: string): FormatError {
  const advice = "Open it again once its writer has finished.";
  return new FormatError("ERR_FORMAT", `Cannot read ${name}: the file changed while it was being read. ${advice}`);
}

export function cutOff(name: string, position: number, cause: unknown): FormatError {
  const message = `Cannot read ${name}: it is cut off at byte ${position} (${messageOf(cause)}).`;
  return new FormatError("ERR_FORMAT", message, { cause });
}

export function bytesFile(name: string, bytes: Uint8Array): RangeFile {
  return {
    name,
    size: bytes.length,
    start: bytes.subarray(0, START_SIZE),
    read: async (offset, size, write) => write(bytes.subarray(offset, offset + size)),
  };
}

export async function blobFile(blob: Blob): Promise<RangeFile> {
  const name = "name" in blob && typeof blob.name === "string" && blob.name !== "" ? blob.name : "<Blob>";
  const slice = async (start: number, end: number): Promise<Uint8Array> => {
    try {
      return new Uint8Array(await blob.slice(start, end).arrayBuffer());
    } catch (error) {
      // A Blob of a file says this once the file has been written to.
      throw error instanceof DOMException && error.name === "NotReadableError" ? changed(name) : error;
    }
  };
  return {
    name,
    size: blob.size,
    start: await slice(0, START_SIZE),
    async read(offset, size, write) {
      const bytes = await slice(offset, offset + size);
      if (bytes.length < size) throw cutOff(name, offset + bytes.length, `its size is given as ${blob.size}`);
      write(bytes);
    },
  };
}
