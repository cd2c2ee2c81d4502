import { get as httpGet, type IncomingMessage, validateHeaderName, validateHeaderValue } from "node:http";
import { unescape } from "node:querystring";
import { onAbort } from "../../../abort.js";
import { TensorspanError } from "../../../errors.js";
import { requireOnUse } from "../../../on-use.js";
import { cannotRead } from "../range-file.js";
import type { RequestHeaders } from "../source.js";
import { isHttpText, nameOfUrl } from "../url-names.js";
import { PassingFailure } from "./retries.js";
import { PASSING_STATUSES, statusError } from "./statuses.js";

const https = requireOnUse<typeof import("node:https")>("node:https");

const MOST_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const LONGEST_SILENCE_MS = 30_000;

type Fields = Readonly<Record<string, string>>;

/** Where a request goes, and the caller's headers if they may go there. */
interface Hop {
  url: URL;
  fields: Fields;
}

/** No message shows a header, since even a misplaced name may be a credential. */
function toFields(headers: RequestHeaders = {}): Fields {
  try {
    if (typeof headers !== "object") throw new TypeError();
    const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
    const fields = new Map<string, string>();
    for (const [name, value] of pairs) {
      if (value === undefined) continue;
      if (typeof value !== "string") throw new TypeError();
      validateHeaderName(name);
      validateHeaderValue(name, value.trim());
      fields.set(name.toLowerCase(), value.trim());
    }
    // The reader chooses these.
    for (const name of ["range", "accept-encoding"]) fields.delete(name);
    return Object.fromEntries(fields);
  } catch {
    const wanted = "an object, a Headers or pairs of valid HTTP names and text values";
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `Expected headers to be ${wanted}.`);
  }
}

function send({ url, fields }: Hop, range: Fields, signal: AbortSignal): Promise<IncomingMessage> {
  signal.throwIfAborted();
  // Node decodes these, and throws for a "%" that starts no escape.
  for (const part of ["username", "password"] as const) url[part] = url[part].replace(/%(?![\da-f]{2})/gi, "%25");
  const headers = { "user-agent": "tensorspan", ...fields, "accept-encoding": "identity", ...range };
  return new Promise((resolve, reject) => {
    let response: IncomingMessage | undefined;
    const get = url.protocol === "https:" ? https().get : httpGet;
    const request = get(url, { headers, timeout: LONGEST_SILENCE_MS, maxHeaderSize: 256 << 10 }, (given) =>
      resolve((response = given)),
    );
    request.on("error", reject);
    request.on(
      "close",
      onAbort(signal, () => request.destroy(new Error("aborted"))),
    );
    request.on("timeout", () => {
      const silence = new Error(`the server sent nothing for ${LONGEST_SILENCE_MS / 1000} s`);
      (response ?? request).destroy(Object.assign(silence, { code: "ETIMEDOUT" }));
    });
  });
}

/** Keeps the connection for the next request if that is cheap. */
export function discard(response: IncomingMessage): void {
  if (response.complete || Number(response.headers["content-length"]) <= 16 << 10) response.resume();
  else response.destroy();
}

function fileAndQuery({ pathname, search }: URL): string {
  return pathname.slice(pathname.lastIndexOf("/")) + search;
}

/** Google's stores write an object's whole name as the last segment, with `%2F` between its folders. */
function relativeTo({ pathname }: URL, name: string): string {
  const folders = /[^/]*%2F(?=[^/]*$)/i.exec(pathname)?.[0] ?? "";
  return `./${folders}${name
    .split("/")
    .map(encodeURIComponent)
    .join(folders ? "%2F" : "/")}`;
}

function retryAfterMs(response: IncomingMessage): number {
  const text = response.headers["retry-after"] ?? "";
  return (/^\d+$/.test(text) ? 1000 * Number(text) : Date.parse(text) - Date.now()) || 0;
}

/** One file on a server. The caller's headers, and the URL's user and password, go to that URL's origin alone. */
export class Location {
  /** Has no credentials. */
  readonly name: string;
  readonly #given: Hop;
  /** Where the redirects last led, so that each range need not follow them. */
  #last: Hop;

  private constructor(given: Hop) {
    // The core makes the names of a set's other files from this one.
    this.name = nameOfUrl(given.url).replace(/[^/]*$/, (file) =>
      unescape(file).replace(/\p{Cc}/gu, encodeURIComponent),
    );
    this.#given = this.#last = given;
  }

  static of(url: URL, headers: RequestHeaders | undefined): Location {
    return new Location({ url, fields: toFields(headers) });
  }

  /**
   * The places where a file of the same folder may be, the likeliest first, all on the given origin. A query may be a
   * token for the whole folder, or a signature of this file alone.
   */
  beside(name: string): Location[] {
    const { url: given, fields } = this.#given;
    const last = this.#last.url;
    const folders = this.#last.fields === fields ? [given, last] : [given];
    // An alias of a folder, such as /latest/, may move on while the files are opened.
    if (fileAndQuery(last) === fileAndQuery(given)) folders.reverse();
    const urls = folders.flatMap((url) =>
      [url.search, ""].map((query) => new URL(relativeTo(url, name) + query, url).href),
    );
    return [...new Set(urls)].map((href) => new Location({ url: new URL(href), fields }));
  }

  /** Gives a response of status 200, or for a range 206, 416 or 501. The range's end is exclusive. */
  async get(range: [start: number, end: number] | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    const wanted: Fields = range ? { range: `bytes=${range[0]}-${range[1] - 1}` } : {};
    let hop = this.#last;
    let isRemembered = hop !== this.#given;
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const response = await send(hop, wanted, signal).catch((error: unknown) => {
        this.#last = this.#given;
        throw error;
      });
      const status = response.statusCode ?? 0;
      if (status === 200 || (range && [206, 416, 501].includes(status))) {
        this.#last = hop;
        return response;
      }
      discard(response);
      if (REDIRECTS.has(status)) {
        hop = this.#follow(hop, response.headers.location);
      } else if (PASSING_STATUSES.has(status)) {
        throw new PassingFailure(statusError(this.name, status), retryAfterMs(response));
      } else if (isRemembered) {
        // The signed URL that a redirect gave may have expired.
        [hop, isRemembered] = [this.#given, false];
      } else {
        throw statusError(this.name, status, this.#explain(hop, status));
      }
    }
    throw cannotRead(this.name, `it is redirected more than ${MOST_REDIRECTS} times`, "ELOOP");
  }

  #explain({ url, fields }: Hop, status: number): string {
    if (fields !== this.#given.fields) return `, after a redirect to ${url.origin}, which gets no credentials`;
    const isFolder = status === 404 && this.name.endsWith("/");
    return isFolder
      ? ". A server's folder cannot be listed, so give the URL of its weights, shard index or .metadata"
      : "";
  }

  #follow(from: Hop, target: string | undefined): Hop {
    // Node gives a header's bytes as Latin-1.
    const text = Buffer.from(target ?? "", "latin1").toString();
    const url = text !== "" && URL.canParse(text, from.url.href) ? new URL(text, from.url) : undefined;
    if (!url || !isHttpText(url.href)) throw cannotRead(this.name, "it is redirected to no http(s) URL", "EINVAL");
    if (url.origin !== from.url.origin) return { url, fields: {} };
    if (url.username === "") Object.assign(url, { username: from.url.username, password: from.url.password });
    return { url, fields: from.fields };
  }
}
