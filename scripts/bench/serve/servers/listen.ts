import { createServer, type ServerResponse } from "node:http";
import type { Example } from "../workload.js";

type Answer = (body: Buffer) => Promise<Buffer | string>;

/** Answers each request's body with a body of JSON. */
export function listen(port: number, answer: Answer): void {
  async function respond(body: Buffer, response: ServerResponse): Promise<void> {
    try {
      const json = await answer(body);
      response.setHeader("content-type", "application/json").end(json);
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  }

  createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk: Buffer) => chunks.push(chunk));
    request.on("end", () => void respond(Buffer.concat(chunks), response));
  }).listen(port, "127.0.0.1");
}

/** Answers `{ input }` with `{ output }`, and reads and writes that JSON in Node. */
export function withJson(outputOf: (input: Example["input"]) => unknown): Answer {
  return async (body) => JSON.stringify({ output: await outputOf(JSON.parse(body.toString()).input) });
}
