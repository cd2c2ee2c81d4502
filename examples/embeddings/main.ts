// An HTTP service that embeds sentences in batches, and streams generated text. Python runs the two models.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { kwargs, pool, scope, stack } from "tensorspan";
import type { Encoder } from "./encoder.js";
import {
  checkText,
  checkTexts,
  checkTokenCount,
  HttpError,
  readJson,
  sendJson,
  sendLine,
  toHttpError,
} from "./http.js";
import type { Writer } from "./writer.js";

const [port = "8080"] = process.argv.slice(2);
if (!/^\d+$/.test(port) || Number(port) > 65535) {
  console.error(`The port must be a number from 0 to 65535, but got ${JSON.stringify(port)}.`);
  process.exit(2);
}

const MAX_STREAMS = 4;
const timeout = 30_000;

// Each model has a pool of its own, so that no embedding waits behind a long text.
const python = { packages: ["sentence-transformers"], cwd: new URL(".", import.meta.url) };
const [encoders, writers] = await Promise.all([
  pool({ ...python, size: 2, preload: ["./encoder.py"], maxQueue: 1024 }),
  pool({ ...python, size: 1, preload: ["./writer.py"], concurrency: MAX_STREAMS, threads: 1 }),
]);
const encoder = await encoders.import<Encoder>("./encoder.py");
const writer = await writers.import<Writer>("./writer.py");
// oxlint-disable-next-line typescript/unbound-method -- a member of a Python module needs no `this`
const embedOne = encoders.batched(encoder.encode, { maxSize: 64 });
let openStreams = 0;

/** One row for each text. The texts of all requests share batches. */
async function embed(texts: string[], signal: AbortSignal) {
  return stack(await Promise.all(texts.map((text) => embedOne(text, { signal, timeout }))));
}

type Route = (request: IncomingMessage, response: ServerResponse, signal: AbortSignal) => Promise<void> | void;

const routes: Record<string, Route> = {
  async "POST /embed"(request, response, signal) {
    const body = await readJson(request);
    const vectors = await embed(checkTexts("texts", body.texts), signal);
    sendJson(response, 200, { vectors: vectors.toArray() });
  },

  async "POST /rank"(request, response, signal) {
    const body = await readJson(request);
    const documents = checkTexts("documents", body.documents);
    const vectors = await embed([checkText("query", body.query), ...documents], signal);
    // Rows have unit length, so a dot product is their cosine.
    const scores = vectors.slice([1]).matmul(vectors.get(0));
    const results = Array.from(scores.data, (score, index) => ({ index, score, document: documents[index] }));
    sendJson(response, 200, { results: results.toSorted((a, b) => b.score - a.score) });
  },

  async "POST /generate"(request, response, signal) {
    const body = await readJson(request);
    const prompt = checkText("prompt", body.prompt);
    const maxTokens = checkTokenCount("maxTokens", body.maxTokens ?? 50);
    if (openStreams >= MAX_STREAMS) throw new HttpError(503, `${MAX_STREAMS} streams are open. Try again shortly.`);
    openStreams++;
    try {
      const pieces = await writer.write(prompt, maxTokens, kwargs({}, { signal, timeout }));
      for await (const text of pieces) sendLine(response, { text });
      sendJson(response, 200, { done: true });
    } finally {
      openStreams--;
    }
  },

  "GET /health"(_, response) {
    const pools = { encoders: encoders.status(), writers: writers.status() };
    sendJson(response, pools.encoders.ready > 0 && pools.writers.ready > 0 ? 200 : 503, pools);
  },
};

async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
  // When the client leaves, or one of its texts has failed, Python stops working for it.
  const closed = new AbortController();
  response.on("close", () => {
    closed.abort();
    if (!server.listening) server.closeIdleConnections();
  });
  try {
    const route = routes[`${request.method} ${request.url?.split("?")[0]}`];
    if (!route) throw new HttpError(404, `The routes are ${Object.keys(routes).join(", ")}.`);
    // The scope disposes the request's tensors and handles.
    await scope(async () => await route(request, response, closed.signal));
  } catch (error) {
    if (closed.signal.aborted) return;
    const { status, message } = toHttpError(error);
    sendJson(response, status, { error: message });
  }
}

const server = createServer((request, response) => void answer(request, response));
await once(server.listen(Number(port), "127.0.0.1"), "listening");
console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);

process.on("SIGHUP", () => {
  Promise.all([encoders.reload(), writers.reload()]).then(() => console.log("Reloaded."), console.error);
});

await Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
console.log("Finishing the open requests.");
setTimeout(() => server.closeAllConnections(), timeout).unref();
await once(server.close(), "close");
await Promise.all([encoders.close(), writers.close()]);
