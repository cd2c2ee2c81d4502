// Reads and checks requests, and chooses the status of a failure.
import type { IncomingMessage, ServerResponse } from "node:http";
import { PythonError, TensorspanError } from "tensorspan";

const MAX_BODY_BYTES = 1024 * 1024;
const MAX_TEXTS = 100;
const MAX_TEXT_LENGTH = 4000;
const MAX_NEW_TOKENS = 1000;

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
  return value;
}

export function checkTexts(name: string, value: unknown): string[] {
  if (!Array.isArray(value) || value.length === 0) throw new HttpError(400, `${name} must list at least one string.`);
  if (value.length > MAX_TEXTS) {
    throw new HttpError(413, `${name} has ${value.length} items, but the limit is ${MAX_TEXTS}.`);
  }
  return value.map((text, i) => checkText(`${name}[${i}]`, text));
}

export function checkTokenCount(name: string, value: unknown): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= MAX_NEW_TOKENS) return value;
  throw new HttpError(400, `${name} must be a whole number from 1 to ${MAX_NEW_TOKENS}.`);
}

/** After a stream has begun, its status has gone, and `body` becomes its last line. */
export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  if (!response.headersSent) response.writeHead(status, { "content-type": "application/json" });
  response.end(`${JSON.stringify(body)}\n`);
}

export function sendLine(response: ServerResponse, line: unknown): void {
  if (!response.headersSent) response.writeHead(200, { "content-type": "application/x-ndjson" });
  response.write(`${JSON.stringify(line)}\n`);
}

export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof PythonError && [error.type, ...error.bases].includes("ValueError"))
    return new HttpError(400, error.message);
  const code = error instanceof TensorspanError ? error.code : undefined;
  if (code === "ERR_QUEUE_FULL") return new HttpError(503, "The model's queue is full. Try again shortly.");
  if (code === "ERR_TIMEOUT") return new HttpError(504, "The model took too long.");
  console.error(error);
  return new HttpError(500, "The model failed. The server's log has the cause.");
}
