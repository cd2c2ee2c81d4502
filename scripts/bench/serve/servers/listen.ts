import { createServer, type ServerResponse } from "node:http";
import type { Example } from "../workload.js";

/** Answers `{ input }` with `{ output }`, both in JSON. */
export function listen(port: number, answer: (input: Example["input"]) => unknown): void {
  async function respond(body: string, response: ServerResponse): Promise<void> {
    try {
      const output = await answer(JSON.parse(body).input);
      response.setHeader("content-type", "application/json").end(JSON.stringify({ output }));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  }

  createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk: Buffer) => chunks.push(chunk));
    request.on("end", () => void respond(Buffer.concat(chunks).toString(), response));
  }).listen(port, "127.0.0.1");
}
