import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { resolveInterpreter } from "../../src/setup/interpreter.js";
import { eventually, isRunning } from "../process/support.js";

const root = fileURLToPath(new URL("../../", import.meta.url));
const texts = ["a pet", "Shares fell on Monday.", "The cat is asleep.", "", "naïve café 東京 🙂", "word ".repeat(400)];
const prompts = ["The cat", "Once upon a time,", "In the morning, the naïve café"];
const maxTokens = 40;

let service;
let output = "";
let origin: string;
let expected: number[][];
let continuations: string[];

// The first run installs sentence-transformers and downloads the models.
beforeAll(async () => {
  const { path } = await resolveInterpreter({ cwd: root, packages: ["sentence-transformers"] });
  const input = JSON.stringify({ texts, prompts, maxTokens });
  const oracle = await execa(path, ["test/examples/embeddings_oracle.py"], { cwd: root, input });
  [expected, continuations] = JSON.parse(oracle.stdout);

  service = execa(process.execPath, ["--import=tsx", "examples/embeddings/main.ts", "0"], { cwd: root, reject: false });
  origin = await new Promise((resolve, reject) => {
    service.stdout.on("data", (chunk) => {
      const [, address] = /Listening on (\S+)\n/.exec((output += chunk)) ?? [];
      if (address) resolve(address);
    });
    service.then(({ stderr }) => reject(new Error(stderr)));
  });
}, 900_000);

afterAll(async () => {
  service?.kill("SIGKILL");
  await service;
});

function send(path: string, body, { type = "application/json", signal = null } = {}) {
  const payload = typeof body === "string" ? body : JSON.stringify(body);
  return fetch(origin + path, { method: "POST", headers: { "content-type": type }, body: payload, signal });
}

async function post(path: string, body, options?) {
  const response = await send(path, body, options);
  return { status: response.status, ...(await response.json()) };
}

async function health() {
  const response = await fetch(`${origin}/health`);
  return { status: response.status, ...(await response.json()) };
}

async function workerPids() {
  const { encoders, writers } = await health();
  return [...encoders.workers, ...writers.workers].map(({ pid }) => pid);
}

async function linesOf(response: Response) {
  return (await response.text())
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

async function expectContinuation(response: Response, prompt: number) {
  const lines = await linesOf(response);
  expect(lines.pop()).toEqual({ done: true });
  expect(lines.length).toBeGreaterThan(5);
  expect(lines.map(({ text }) => text).join("")).toBe(continuations[prompt]);
}

/** Resolves at the stream's first piece. */
const generate = (prompt: number) => send("/generate", { prompt: prompts[prompt], maxTokens });
const generateLong = (signal?) => send("/generate", { prompt: prompts[1], maxTokens: 1000 }, { signal });
const longLengths = () => [...output.matchAll(/Wrote (\d+) of 1000/g)].map(([, length]) => Number(length));

// Padding to another batch's length changes the order of float32 sums.
function expectClose(actual: number[], wanted: number[]) {
  expect(actual).toHaveLength(384);
  expect(Math.max(...actual.map((value, i) => Math.abs(value - wanted[i])))).toBeLessThan(1e-5);
}

test("gives the vectors that Python computes by itself", async () => {
  const { vectors } = await post("/embed", { texts });
  expect(vectors).toHaveLength(texts.length);
  vectors.forEach((vector, i) => expectClose(vector, expected[i]));
});

test("gives each of many requests its own rows, and a text that Python refuses fails only its request", async () => {
  const picks = Array.from({ length: 24 }, (_, i) => [i % texts.length, 2, (i * 5) % texts.length].slice(i % 3));
  const answers = await Promise.all(
    picks.map((rows, i) => post("/embed", { texts: rows.map((row) => (i === 13 ? "\ud800" : texts[row])) })),
  );
  expect(answers[13]).toEqual({ status: 400, error: expect.stringContaining("surrogate") });
  picks.forEach((rows, i) => i === 13 || rows.forEach((row, j) => expectClose(answers[i].vectors[j], expected[row])));
});

test("ranks documents by their cosine to the query", async () => {
  const { results } = await post("/rank", { query: texts[0], documents: texts.slice(1, 3) });
  const cosine = (row) =>
    expect.closeTo(
      expected[0].reduce((sum, value, i) => sum + value * expected[row][i], 0),
      4,
    );
  expect(results).toEqual([
    { index: 1, document: "The cat is asleep.", score: cosine(2) },
    { index: 0, document: "Shares fell on Monday.", score: cosine(1) },
  ]);
});

test.each([
  ["broken JSON", "/embed", "{", 400, /not JSON/],
  ["a body that is no object", "/embed", "null", 400, /JSON object/],
  ["an empty list", "/embed", { texts: [] }, 400, /texts must list/],
  ["a number among the texts", "/embed", { texts: ["a", 1] }, 400, /texts\[1\] must be a string/],
  ["a lone surrogate", "/embed", { texts: ["\ud800"] }, 400, /surrogate/],
  ["a missing query", "/rank", { documents: ["a"] }, 400, /query must be a string/],
  ["too many texts", "/embed", { texts: Array(101).fill("a") }, 413, /101 items.*100/],
  ["too long a text", "/embed", { texts: ["a".repeat(4001)] }, 413, /4001 characters.*4000/],
  ["too long a body", "/embed", " ".repeat(4 << 20), 413, /1048576 bytes/],
  ["an empty prompt", "/generate", { prompt: "" }, 400, /0 tokens/],
  ["a prompt that leaves no room", "/generate", { prompt: texts[5], maxTokens: 1000 }, 400, /401 tokens.*1 to 24/],
  ["a lone surrogate in a prompt", "/generate", { prompt: "\ud800" }, 400, /surrogate/],
  ["half a token", "/generate", { prompt: "a", maxTokens: 0.5 }, 400, /maxTokens must be a whole number/],
  ["an unknown route", "/search", {}, 404, /POST \/embed/],
])("refuses %s, and goes on serving", async (_, path, body, status, message) => {
  expect(await post(path, body)).toEqual({ status, error: expect.stringMatching(message) });
  expectClose((await post("/embed", { texts: [texts[0]] })).vectors[0], expected[0]);
});

test("refuses a body that is not declared as JSON", async () => {
  expect(await post("/embed", { texts }, { type: "text/plain" })).toMatchObject({ status: 415 });
});

test("turns requests away while too many texts wait, and answers the others in full", async () => {
  const body = { texts: Array(100).fill(texts[2]) };
  const answers = await Promise.all(Array.from({ length: 30 }, () => post("/embed", body)));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200, 503]));
  for (const { status, vectors, error } of answers) {
    if (status === 503) expect(error).toMatch(/queue is full/);
    else for (let row = 0; row < 100; row++) expectClose(vectors[row], expected[2]);
  }
});

test("streams to several clients at once the text that Python generates by itself", async () => {
  await Promise.all(prompts.map(async (_, prompt) => expectContinuation(await generate(prompt), prompt)));
});

test("refuses a fifth stream, goes on embedding, and stops generating for the clients that leave", async () => {
  const leave = new AbortController();
  const leaving = await Promise.all([1, 2, 3].map(() => generateLong(leave.signal)));
  const staying = await generate(0);
  expect(await post("/generate", { prompt: "a" })).toEqual({ status: 503, error: expect.stringMatching(/4 streams/) });
  expectClose((await post("/embed", { texts: [texts[0]] })).vectors[0], expected[0]);
  expect(longLengths()).toEqual([]);

  leave.abort();
  await expectContinuation(staying, 0);
  await eventually(() => expect(longLengths()).toHaveLength(leaving.length));
  expect(Math.max(...longLengths())).toBeLessThan(1000);
  await eventually(async () => expect((await health()).writers.workers).toMatchObject([{ running: 0 }]));
});

test("ends a stream with an error when its worker dies, and is healthy again afterwards", async () => {
  const before = await health();
  expect(before).toMatchObject({ status: 200, encoders: { ready: 2, queued: 0 }, writers: { ready: 1, queued: 0 } });
  const cutShort = await generateLong();
  process.kill(before.writers.workers[0].pid, "SIGKILL");
  expect((await linesOf(cutShort)).at(-1)).toEqual({ error: expect.stringContaining("The model failed") });
  await expectContinuation(await generate(1), 1);
  expect(await health()).toMatchObject({ status: 200 });
});

test("replaces every worker on SIGHUP, and fails no request meanwhile", async () => {
  const before = await workerPids();
  service.kill("SIGHUP");
  const untilReloaded = async (ask) => {
    while (!output.includes("Reloaded.")) await ask();
  };
  await Promise.all([
    untilReloaded(async () => expectClose((await post("/embed", { texts: [texts[1]] })).vectors[0], expected[1])),
    untilReloaded(async () => expectContinuation(await generate(2), 2)),
    untilReloaded(async () => expect((await setTimeout(20).then(health)).status).toBe(200)),
  ]);
  await eventually(() => expect(before.filter(isRunning)).toEqual([]));
}, 300_000);

test("finishes its open requests and exits when all its processes get SIGTERM", async () => {
  const pids = await workerPids();
  const headers = { "content-type": "application/json", expect: "100-continue" };
  const halfSent = request(`${origin}/embed`, { method: "POST", headers });
  await once(halfSent, "continue");
  const stream = await generate(0);

  for (const pid of [service.pid, ...pids]) process.kill(pid, "SIGTERM");
  await eventually(() => expect(output).toContain("Finishing"));
  const [response] = await once(halfSent.end(JSON.stringify({ texts: [texts[0]] })), "response");
  expectClose((await json(response)).vectors[0], expected[0]);
  await expectContinuation(stream, 0);
  expect(await service).toMatchObject({ exitCode: 0 });
  expect(pids.filter(isRunning)).toEqual([]);
});
