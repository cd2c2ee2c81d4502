// Importing PyTorch takes seconds, so the tests of computation that need it share this file and its one worker.
import { afterAll, beforeAll, describe } from "vitest";
import { start } from "../../bridge/support.js";
import { casts } from "./casts.js";
import { elementwise } from "./elementwise.js";
import { equality } from "./equality.js";
import { reductions } from "./reductions.js";

const worker: any = {};
beforeAll(async () => {
  worker.py = await start();
});
afterAll(() => worker.py?.close());

function useOracle(file) {
  const oracle: any = {};
  beforeAll(async () => {
    oracle.lib = await worker.py.import(new URL(file, import.meta.url));
  });
  return oracle;
}

describe("elementwise", () => {
  elementwise(useOracle("elementwise_oracle.py"));
});
describe("casts", () => {
  casts(useOracle("cast_oracle.py"));
});
describe("reductions", () => {
  reductions(useOracle("reductions_oracle.py"));
});
describe("equality", () => {
  equality(worker);
});
