import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect } from "vitest";
import { TensorspanError } from "../src/errors.js";
import { stats } from "../src/tensor/index.js";

export const root = fileURLToPath(new URL("../", import.meta.url));
export const python = process.env.TENSORSPAN_PYTHON ?? `${root}.venv/bin/python`;

export function expectError(action, code, message?) {
  let thrown;
  try {
    action();
  } catch (error) {
    thrown = error;
  }
  expect(thrown).toBeInstanceOf(TensorspanError);
  expect(thrown).toMatchObject({ code });
  if (message) expect(thrown.message).toMatch(message);
}

/** Collects garbage, and lets its finalizers run. */
export async function collect() {
  for (let i = 0; i < 3; i++) {
    globalThis.gc();
    await setImmediate();
  }
}

export function copiedBy(action) {
  const before = stats().copiedBytes;
  action();
  return stats().copiedBytes - before;
}

/** Runs a program in a Node of its own, with the built package as `T`, and parses the JSON that it prints. */
export async function runProgram(source, env = {}) {
  const program = `import * as T from ${JSON.stringify(`${root}dist/index.js`)};\n${source}`;
  const { stdout } = await execa(process.execPath, ["--input-type=module", "-e", program], {
    cwd: root,
    env,
  });
  return JSON.parse(stdout);
}

export function bytesOf({ data }) {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}
