// Where a save goes: a path, or a stream of Node's or of the web's.
import type { Writable } from "node:stream";
import type { WritableStream } from "node:stream/web";
import { TensorspanError } from "../errors.js";
import { nodeFs, nodeStream } from "../on-use.js";
import { toPath } from "./options.js";

/** A path, a file URL, or a writable stream of Node's or of the web's. */
export type SaveTarget = string | URL | NodeJS.WritableStream | Pick<WritableStream<Uint8Array>, "getWriter">;

/** One face for both kinds of stream. */
export interface Sink {
  /** The path of a file stream, whose extension may tell the format. */
  path?: string | undefined;
  /** Resolves once the stream wants more. If the stream fails, it may never settle. */
  write(chunk: Uint8Array): Promise<void>;
  /** Resolves once the stream has dealt with every byte. If the stream fails, it may never settle. */
  end(): Promise<void>;
  /** Makes the stream's reader see an error, and not the end of a file. */
  fail(error: unknown): void;
}

type OnFailure = (error: unknown) => void;

export function toTargetPath(target: unknown, name = "path"): string {
  return toPath(target, name, "To send a checkpoint elsewhere, give save a writable stream, or use serialize.");
}

function nodeSink(stream: Writable, onFailure: OnFailure): Sink {
  // A program's standard streams stay open, as they do after a pipe.
  const staysOpen = (stream as { _isStdio?: boolean })._isStdio === true;
  let onFinish = (): void => onFailure(new TensorspanError("ERR_DISPOSED", "The stream ended before the save did."));
  // After a failure the listeners stay, so that the stream's error is not also an uncaught exception.
  const unlisten = nodeStream().finished(stream, { readable: false }, (error) =>
    error ? onFailure(error) : onFinish(),
  );
  return {
    path: stream instanceof nodeFs().WriteStream ? stream.path?.toString() : undefined,
    write: (chunk) => new Promise((resolve) => (stream.write(chunk) ? resolve() : stream.once("drain", resolve))),
    end: () =>
      new Promise((resolve) => {
        onFinish = () => (unlisten(), resolve());
        if (staysOpen) stream.write("", (error) => (error ? onFailure(error) : onFinish()));
        else stream.end();
      }),
    fail(error) {
      // A server's response that has sent nothing is left to its handler, which can still answer with a status.
      const isUnanswered = "writeHead" in stream && "headersSent" in stream && !stream.headersSent;
      if (isUnanswered || (staysOpen && !stream.errored)) unlisten();
      else stream.destroy(error instanceof Error ? error : new Error("The save was aborted.", { cause: error }));
    },
  };
}

function webSink(stream: WritableStream<Uint8Array>, onFailure: OnFailure): Sink {
  if (stream.locked) throw new TensorspanError("ERR_INVALID_ARGUMENT", "The stream is locked to another writer.");
  const writer = stream.getWriter();
  writer.closed.catch(onFailure);
  return {
    write: (chunk) => writer.write(chunk),
    end: () => writer.close().then(() => writer.releaseLock()),
    fail(error) {
      // An abort waits for a write that is under way, which a stalled reader never takes.
      writer.abort(error).catch(() => {});
      writer.releaseLock();
    },
  };
}

function hasMethods(value: unknown, ...names: string[]): boolean {
  return (
    typeof value === "object" && value !== null && names.every((name) => typeof Reflect.get(value, name) === "function")
  );
}

export function isStream(target: unknown): boolean {
  return hasMethods(target, "write", "end", "on") || hasMethods(target, "getWriter");
}

/** `onFailure` gets the stream's own error, whenever that comes. */
export function openSink(stream: unknown, onFailure: OnFailure): Sink {
  return hasMethods(stream, "getWriter")
    ? webSink(stream as WritableStream<Uint8Array>, onFailure)
    : nodeSink(stream as Writable, onFailure);
}
