import { types } from "node:util";
import { checkJobOptions } from "../../job.js";
import { addon } from "../../native/addon.js";
import type { FileBox } from "../../native/suppliers.js";
import { toPath } from "../options.js";
import { isHttpText } from "./url-names.js";

/**
 * Where a checkpoint comes from. A string is always a path, so text from a stranger cannot make a request: write
 * `new URL(text)` for a server.
 */
export type CheckpointSource =
  | string
  | URL
  | Uint8Array
  | ArrayBuffer
  | Blob
  | Response
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

export type RequestHeaders = Readonly<Record<string, string | undefined>> | Iterable<readonly [string, string]>;

export interface SourceOptions {
  /** For an http(s) URL: sent with each request to its origin, and to no other. */
  headers?: RequestHeaders | undefined;
  signal?: AbortSignal | undefined;
}

/** A source that is no path, once it has been checked. */
export type Supplied =
  | { kind: "url"; url: URL; headers: RequestHeaders | undefined }
  | { kind: "bytes"; file: FileBox; name: string }
  | { kind: "blob"; blob: Blob }
  | { kind: "response"; response: Response }
  | { kind: "stream"; stream: AsyncIterable<unknown> };

const BYTES = "<bytes>";

/** `instanceof` would load Node's HTTP client, and miss the classes of other libraries. */
function isTagged(value: object, ...tags: string[]): boolean {
  return tags.includes(String(Reflect.get(value, Symbol.toStringTag)));
}

function toSupplied(source: object, headers: RequestHeaders | undefined): Supplied | undefined {
  if (source instanceof URL) {
    return isHttpText(source.href) ? { kind: "url", url: new URL(source), headers } : undefined;
  }
  // The copy lets the caller reuse the memory at once.
  if (types.isUint8Array(source)) return { kind: "bytes", file: addon.copyToFile(BYTES, source), name: BYTES };
  if (types.isAnyArrayBuffer(source)) {
    // A detached buffer has no bytes, and takes no view.
    return toSupplied(source.byteLength > 0 ? new Uint8Array(source) : new Uint8Array(), headers);
  }
  if (isTagged(source, "Blob", "File")) return { kind: "blob", blob: source as Blob };
  if (isTagged(source, "Response")) return { kind: "response", response: source as Response };
  if (!(Symbol.asyncIterator in source)) return undefined;
  // Until it is read, a Node stream must neither flow nor end the process with its error, which reading it then gives.
  for (const event of ["readable", "error"]) (source as Partial<NodeJS.ReadableStream>).on?.(event, () => {});
  return { kind: "stream", stream: source as AsyncIterable<unknown> };
}

/** Takes what it needs of `source` before it returns, and gives a path or else what is to be supplied. */
export function checkSource(source: unknown, { headers, signal }: SourceOptions, name = "source"): string | Supplied {
  checkJobOptions({ signal });
  const supplied = typeof source === "object" && source !== null ? toSupplied(source, headers) : undefined;
  return supplied ?? toPath(source, name, "It may also be an http(s) URL, a Uint8Array, a Blob or a stream.");
}
