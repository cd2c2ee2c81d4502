import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { resolveInterpreter } from "../../src/setup/interpreter.js";

const root = fileURLToPath(new URL("../../", import.meta.url));
const texts = ["a pet", "Shares fell on Monday.", "The cat is asleep.", "", "naïve café 東京 🙂", "word ".repeat(400)];

let service;
let origin: string;
let expected: number[][];

// The first run installs sentence-transformers and downloads the model.
beforeAll(async () => {
  const { path } = await resolveInterpreter({ cwd: root, packages: ["sentence-transformers"] });
  const oracle = await execa(path, ["test/examples/embeddings_oracle.py"], { cwd: root, input: JSON.stringify(texts) });
  expected = JSON.parse(oracle.stdout);

  service = execa(process.execPath, ["--import=tsx", "examples/embeddings/main.ts", "0"], { cwd: root, reject: false });
  origin = await new Promise((resolve, reject) => {
    service.stdout.once("data", (line) => resolve(/http:\S+/.exec(String(line))[0]));
    service.then(({ stderr }) => reject(new Error(stderr)));
  });
}, 900_000);

afterAll(async () => {
  service?.kill();
  await service;
});

async function post(path: string, body, type = "application/json") {
  const payload = typeof body === "string" ? body : JSON.stringify(body);
  const response = await fetch(origin + path, { method: "POST", headers: { "content-type": type }, body: payload });
  return { status: response.status, ...(await response.json()) };
}

async function serviceStats() {
  return (await fetch(`${origin}/stats`)).json();
}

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

test("batches requests that arrive together, gives each its own rows, and keeps no tensor", async () => {
  const before = await serviceStats();
  const picks = Array.from({ length: 24 }, (_, i) => [i % texts.length, 2, (i * 5) % texts.length].slice(i % 3));
  const answers = await Promise.all(picks.map((rows) => post("/embed", { texts: rows.map((row) => texts[row]) })));
  picks.forEach((rows, i) => rows.forEach((row, j) => expectClose(answers[i].vectors[j], expected[row])));

  const after = await serviceStats();
  expect(after.requests - before.requests).toBe(picks.length);
  expect(after.batches - before.batches).toBeLessThan(picks.length);
  expect(after.liveTensors).toBe(0);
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
  ["an unknown route", "/search", {}, 404, /POST \/embed/],
])("refuses %s, and goes on serving", async (_, path, body, status, message) => {
  expect(await post(path, body)).toEqual({ status, error: expect.stringMatching(message) });
  expectClose((await post("/embed", { texts: [texts[0]] })).vectors[0], expected[0]);
});

test("refuses a body that is not declared as JSON", async () => {
  expect(await post("/embed", { texts }, "text/plain")).toMatchObject({ status: 415 });
});

test("turns requests away while too many texts wait", async () => {
  const answers = await Promise.all(Array.from({ length: 30 }, () => post("/embed", { texts: Array(100).fill("a") })));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200, 503]));
});

test("answers with an error and exits when its worker dies", async () => {
  const { stdout } = await execa("ps", ["-A", "-o", "ppid=,pid=,args="]);
  const [, worker] = new RegExp(`^ *${service.pid} +(\\d+) \\S*python`, "m").exec(stdout);
  process.kill(Number(worker), "SIGKILL");
  expect(await post("/embed", { texts })).toMatchObject({ status: 500 });
  expect(await service).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("SIGKILL") });
});
