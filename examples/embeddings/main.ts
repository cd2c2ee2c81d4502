// An HTTP service for sentence embeddings. Python runs the model; Node batches the requests and ranks the results.
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { scope, spawn, stats, type Tensor, WorkerExitedError } from "tensorspan";
import { Batcher } from "./batcher.js";
import type { Encoder } from "./encoder.js";
import { checkText, checkTexts, HttpError, readJson, sendJson } from "./http.js";

const [port = "8080"] = process.argv.slice(2);
if (!/^\d+$/.test(port) || Number(port) > 65535) {
  console.error(`The port must be a number from 0 to 65535, but got ${JSON.stringify(port)}.`);
  process.exit(2);
}

const py = await spawn({ packages: ["sentence-transformers"] });
const encoder = await py.import<Encoder>(new URL("encoder.py", import.meta.url));
const batcher = new Batcher((texts) => encoder.encode(texts));

/** Ranks the rows after the first against the first. Rows have unit length, so a dot product is their cosine. */
function rank(vectors: Tensor<"float32">): { index: number; score: number }[] {
  return scope(() => {
    const scores = vectors.slice([1]).matmul(vectors.get(0));
    const { values, indices } = scores.topk(scores.size);
    return Array.from(values.data, (score, i) => ({ index: Number(indices.data[i]), score }));
  });
}

const routes: Record<string, (request: IncomingMessage) => unknown> = {
  async "POST /embed"(request) {
    const body = await readJson(request);
    using vectors = await batcher.embed(checkTexts("texts", body.texts));
    return { vectors: vectors.toArray() };
  },

  async "POST /rank"(request) {
    const body = await readJson(request);
    const query = checkText("query", body.query);
    const documents = checkTexts("documents", body.documents);
    using vectors = await batcher.embed([query, ...documents]);
    return { results: rank(vectors).map(({ index, score }) => ({ index, score, document: documents[index] })) };
  },

  "GET /stats": () => ({ ...batcher.totals, liveTensors: stats().liveTensors }),
};

async function answer(request: IncomingMessage): Promise<[status: number, body: unknown]> {
  try {
    const route = routes[`${request.method} ${request.url?.split("?")[0]}`];
    if (!route) throw new HttpError(404, `The routes are ${Object.keys(routes).join(", ")}.`);
    return [200, await route(request)];
  } catch (error) {
    if (error instanceof HttpError) return [error.status, { error: error.message }];
    console.error(error);
    if (error instanceof WorkerExitedError) {
      // Without its worker the service is of no use, so it ends and leaves the restart to its supervisor.
      process.exitCode = 1;
      server.close();
    }
    return [500, { error: "The model failed. The server's log has the cause." }];
  }
}

const server = createServer((request, response) => {
  void answer(request).then(([status, body]) => sendJson(response, status, body));
});
server.on("error", (error) => {
  console.error(`Cannot listen on port ${port}: ${error.message}`);
  process.exitCode = 1;
});
server.listen(Number(port), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
