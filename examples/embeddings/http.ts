// Reads and checks requests. Each is checked before it joins a batch, so that a bad one fails alone.
import type { IncomingMessage, ServerResponse } from "node:http";

const MAX_BODY_BYTES = 1024 * 1024;
const MAX_TEXTS = 100;
const MAX_TEXT_LENGTH = 4000;

export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export async function readJson(request: IncomingMessage): Promise<Record<string, unknown>> {
  // A page from another site cannot send this type without a preflight, which this server refuses.
  if (!/^application\/json\s*(;|$)/i.test(request.headers["content-type"] ?? "")) {
    throw new HttpError(415, "Send the body with the content type application/json.");
  }
  const bytes = await readBody(request);
  let body: unknown;
  try {
    body = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    throw new HttpError(400, `The body is not JSON in UTF-8. ${String(error)}`);
  }
  if (typeof body !== "object" || body === null || Array.isArray(body)) {
    throw new HttpError(400, "The body must be a JSON object.");
  }
  return { ...body };
}

function readBody(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    // The rest of a long body is read and dropped: hanging up could cost the client the answer.
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) chunks.push(chunk);
      else reject(new HttpError(413, `The body is longer than the limit of ${MAX_BODY_BYTES} bytes.`));
    });
    request.on("end", () => resolve(Buffer.concat(chunks)));
    request.on("error", () => reject(new HttpError(400, "The connection closed before the body ended.")));
  });
}

export function checkText(name: string, value: unknown): string {
  if (typeof value !== "string") throw new HttpError(400, `${name} must be a string.`);
  if (value.length > MAX_TEXT_LENGTH) {
    throw new HttpError(413, `${name} has ${value.length} characters, but the limit is ${MAX_TEXT_LENGTH}.`);
  }
  if (!value.isWellFormed()) throw new HttpError(400, `${name} has half of a surrogate pair, which is not Unicode.`);
  return value;
}

export function checkTexts(name: string, value: unknown): string[] {
  if (!Array.isArray(value) || value.length === 0) throw new HttpError(400, `${name} must list at least one string.`);
  if (value.length > MAX_TEXTS) {
    throw new HttpError(413, `${name} has ${value.length} items, but the limit is ${MAX_TEXTS}.`);
  }
  return value.map((text, i) => checkText(`${name}[${i}]`, text));
}

export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}
