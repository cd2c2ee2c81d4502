import { afterAll, beforeAll, expect } from "vitest";
import { spawn, TensorspanError } from "../../src/index.js";
import { python } from "../support.js";

const fixtures = new URL("fixtures/", import.meta.url);

export function start(options = {}) {
  return spawn({ python, cwd: fixtures, ...options });
}

/** One worker for a whole file, with `module` imported. The fields are set by the time a test runs. */
export function useWorker(module) {
  const shared: any = {};
  beforeAll(async () => {
    shared.py = await start();
    shared.lib = await shared.py.import(module);
  });
  afterAll(() => shared.py?.close());
  return shared;
}

export async function expectRejection(promise, code, message?) {
  const error = await promise.then(
    () => undefined,
    (reason) => reason,
  );
  expect(error).toBeInstanceOf(TensorspanError);
  expect(`${error.code}: ${error.message}`).toMatch(new RegExp(`^${code}:`));
  if (message) expect(error.message).toMatch(message);
  return error;
}
