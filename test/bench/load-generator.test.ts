import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { LoadGenerator } from "../../scripts/bench/serve/load-generator.js";

const examples = [1, 2, 3].map((value) => ({ input: [value], output: [2 * value, 0] }));

async function generatorFor(respond) {
  const server = createServer(
    (request, response) => void json(request).then(({ input }) => respond(input[0], response)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const generator = await LoadGenerator.connect(server.address().port, 4, examples);
  onTestFinished(() => {
    generator.close();
    server.close();
  });
  return generator;
}

test("counts each request once, also when its reply comes in pieces", async () => {
  let answered = 0;
  const generator = await generatorFor(async (value, response) => {
    const body = JSON.stringify({ output: [2 * value, 0] });
    response.setHeader("content-length", body.length).write(body.slice(0, 5));
    await setImmediate();
    answered++;
    response.end(body.slice(5));
  });
  expect((await generator.run(0.02)).latencies).toHaveLength(answered);
  expect(answered).toBeGreaterThanOrEqual(4);
});

test.each([
  ["another request's answer", (response) => response.end('{"output":[2,0]}'), /wrong answer/],
  ["a part of the answer", (response, value) => response.end(`{"output":[${2 * value}]}`), /wrong answer/],
  ["an error status", (response) => response.writeHead(503).end("busy"), /503/],
  ["a closed connection", (response) => response.destroy(), /closed|ECONNRESET/],
])("fails a server that gives %s", async (_, respond, message) => {
  const generator = await generatorFor((value, response) => respond(response, value));
  await expect(generator.run(0)).rejects.toThrow(message);
});
