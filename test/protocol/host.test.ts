import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { spawn } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { python, root } from "../support.js";
import { build, vectors } from "./vectors.js";

const folder = mkdtempSync(join(tmpdir(), "fake-worker-"));
const launcher = join(folder, "python");
writeFileSync(launcher, '#!/bin/sh\nexec "$REAL_PYTHON" "$FAKE_WORKER" "$@"\n', { mode: 0o755 });
afterAll(() => rmSync(folder, { recursive: true }));

function spawnFake(transport, env = {}, options = {}) {
  return spawn({
    transport,
    python: launcher,
    env: {
      REAL_PYTHON: python,
      FAKE_WORKER: `${root}test/protocol/fake_worker.py`,
      PYTHONPATH: `${root}python/tests`,
      ...env,
    },
    ...options,
  });
}

const NO_TENSORS = "0800000000000000";
const resultOf = (id, value) => `9402${id.toString(16).padStart(2, "0")}c0${value}`;

/** A list that has a numbered value, and then a reference to that. */
function doubled(times) {
  const id = times.toString(16).padStart(8, "0");
  return times === 0 ? "9100" : `9300d669${id}${doubled(times - 1)}d670${id}`;
}

/** Has the fake answer the first call with a frame or a stream, and checks what becomes of it and of one beside it. */
async function expectOutcome(transport, frame, { error, fails }, check) {
  await using py = await spawnFake(transport);
  const call = frame.pieces ? py.call("fake:play", [JSON.stringify(frame)]) : py.call("fake:send", [frame]);
  if (fails === "connection") {
    const bystander = py.call("fake:ignore");
    await Promise.all([call, bystander].map((each) => expectRejection(each, error)));
    await expectRejection(py.call("fake:ignore"), error);
    return;
  }
  if (error) await expectRejection(call, error);
  else check(await call);
  expect(await py.call("fake:send", [NO_TENSORS + resultOf(3, "07")])).toBe(7);
}

describe.each(["ring", "zeromq"])("over %s", (transport) => {
  test.each(vectors.messages.filter(({ to }) => to.includes("host")))("message: $name", async (vector) => {
    await expectOutcome(transport, NO_TENSORS + vector.hex, vector, (result) =>
      expect(result).toBe(build(vector.result)),
    );
  });

  test.each(vectors.frames)("frame: $name", async (vector) => {
    await expectOutcome(transport, vector.head + resultOf(2, "920800"), vector, (result) => {
      expect(result.toArray()).toEqual(vector.tensor);
      result.dispose();
    });
  });

  test.each([
    ["a frame shorter than its header", "08"],
    ["a result that msgpackr's references would double 60 times", NO_TENSORS + resultOf(2, doubled(60))],
    ["nesting that would overflow the stack", NO_TENSORS + resultOf(2, `${"9200".repeat(100_000)}c0`)],
  ])("%s fails every call", async (_, frame) => {
    await expectOutcome(transport, frame, { error: "ERR_PROTOCOL", fails: "connection" }, undefined);
  });

  test("a worker of another version is refused at start-up", async () => {
    await expectRejection(spawnFake(transport, { PROTOCOL: "1" }), "ERR_PROTOCOL", "protocol 2");
  });

  test("a worker that never answers the greeting is given up on", async () => {
    await expectRejection(spawnFake(transport, { MUTE: "1" }, { startTimeout: 1000 }), "ERR_TIMEOUT", "1000 ms");
  });
});

test.each(vectors.streams.filter(({ to }) => to.includes("host")))("stream: $name", async (vector) => {
  await expectOutcome("ring", vector, vector, (result) => expect(result).toBe(build(vector.result)));
});
