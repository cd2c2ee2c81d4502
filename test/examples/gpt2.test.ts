import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { cat, QuantizedTensor, scope, spawn, stats } from "tensorspan";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loadModel, tokenizerOf } from "../../examples/gpt2/files.js";
import { generate } from "../../examples/gpt2/generate.js";
import { Cache } from "../../examples/gpt2/model.js";
import { root } from "../support.js";

const NAME = "distilbert/distilgpt2";
const PROMPT =
  "The Eiffel Tower is in Paris, the capital of France. The White House is the home of the President of the";
const ADDED = 12;

let folder;
let loaded;
let expected;

// The first run installs transformers, in the environment that the embeddings example uses, and downloads the model.
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "tensorspan-gpt2-"));
  loaded = await loadModel(NAME);
  await using py = await spawn({ cwd: root, packages: ["sentence-transformers"] });
  expected = await py.call("./test/examples/gpt2_oracle.py:run", [NAME, PROMPT, ADDED]);
}, 900_000);

afterAll(() => rm(folder, { recursive: true, force: true }));

function main(...args) {
  return execa(process.execPath, ["--import=tsx", "examples/gpt2/main.ts", ...args], { cwd: root, reject: false });
}

/** Reads the prompt in runs that start at `starts`. */
function logitsOf(model, starts = [0]) {
  using cache = new Cache();
  return model.logits(cat(starts.map((start, i) => model.read(expected.tokens.slice(start, starts[i + 1]), cache))));
}

test("splits a text into the tokens that transformers does", () => {
  expect(tokenizerOf(loaded).encode(PROMPT).ids).toEqual(expected.tokens);
});

test.each([
  ["at once", [0]],
  ["in pieces, through the cache", [0, 1, 2, 9, 10]],
])("float32 logits match transformers' to 1e-3 when the text is read %s", (_, starts) => {
  scope(() => {
    const logits = logitsOf(loaded.model, starts);
    expect(logits.shape).toEqual(expected.logits.shape);
    expect(logits.sub(expected.logits).abs().max().item()).toBeLessThan(1e-3);
  });
});

test("leaves no tensor behind when generating stops", () => {
  const before = stats().liveTensors;
  const [first, second] = generate(loaded.model, expected.tokens);
  expect(tokenizerOf(loaded).decode([first, second])).toBe(" United States");
  expect(stats().liveTensors).toBeLessThanOrEqual(before);
});

test("continues a text as transformers does", async () => {
  expect(await main(PROMPT, "--tokens", `${ADDED}`)).toMatchObject({ exitCode: 0, stdout: expected.text });
});

// The limits are on the mean Kullback-Leibler divergence from the float32 model's predictions, in nats.
test.each([
  ["q8_0", "q8_0", 0.03],
  ["q4_k", "q6_k", 0.1],
])("generates text from %s weights that it saved as GGUF", async (type, embeddingType, limit) => {
  const path = join(folder, `${type}.gguf`);
  const saving = await main(PROMPT, "--save", path, "--type", type);
  expect(saving).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(`${PROMPT} United States`) });
  expect(await main(PROMPT, "--model", path)).toMatchObject({ exitCode: 0, stdout: saving.stdout });

  await scope(async () => {
    const { model } = await loadModel(path);
    const { "wte.weight": embeddings, ...others } = model.weights;
    expect(embeddings.dtype).toBe(embeddingType);
    const quantized = Object.values(others).filter((weight) => weight instanceof QuantizedTensor);
    expect(quantized.map(({ dtype }) => dtype)).toEqual(Array(4 * model.config.layers).fill(type));
    const [wanted, got] = [expected.logits, logitsOf(model)].map((logits) => logits.astype("float64").softmax(-1));
    expect(wanted.mul(wanted.div(got).log()).sum(-1).mean().item()).toBeLessThan(limit);
  });
});

test.each([
  [["--tokens", "many"], "--tokens takes a whole number"],
  [["--model", "./test"], "./test lacks config.json"],
  [["--model", "absent.gguf"], "absent.gguf"],
  [["word ".repeat(1100)], "at most 1024 tokens, but got 1101"],
])("says what is wrong with its arguments (%#)", async (args, message) => {
  expect(await main(...args)).toMatchObject({ exitCode: 1, stdout: "", stderr: expect.stringContaining(message) });
});
