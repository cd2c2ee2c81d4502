import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { connect } from "../../src/index.js";
import { python, root } from "../support.js";

const SERVED = fileURLToPath(new URL("served.py", import.meta.url));

export function freshName() {
  return `test-${randomUUID()}`;
}

export function runPython(args) {
  return execa(python, args, { env: { PYTHONPATH: `${root}python` }, reject: false, killSignal: "SIGKILL" });
}

/** Resolves once the program has printed something. It is killed by `onEnd`. */
export async function startPython(args, onEnd = onTestFinished) {
  const child = runPython(args);
  onEnd(() => void child.kill());
  const failure = await Promise.race([once(child.stdout, "data").then(() => {}), child]);
  if (failure) throw new Error(failure.stderr);
  return { child };
}

export async function startServer(name = freshName(), onEnd = onTestFinished) {
  return { name, ...(await startPython([SERVED, name], onEnd)) };
}

/** One server for a whole file. The fields are set by the time a test runs. */
export function useServer() {
  const shared: any = {};
  beforeAll(async () => void Object.assign(shared, await startServer(freshName(), (kill) => (shared.kill = kill))));
  afterAll(() => shared.kill?.());
  return shared;
}

/** A client that disconnects when the test ends. */
export async function join({ name }, options?) {
  const py = await connect(name, options);
  onTestFinished(() => py.close());
  return { py, main: await py.import("__main__") };
}

/** A callback, and the promise that it has been called. */
export function signalled(): [() => void, Promise<void>] {
  let call;
  const called = new Promise<void>((resolve) => (call = () => resolve()));
  return [call, called];
}
