// Makes the calls, and prints the figures after each stage. It runs by itself, so that the test runner's memory is not
// counted. Usage: node --expose-gc program.js CALLS STAGES
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { dispose, kwargs, ones, scope, spawn, stats } from "../../../dist/index.js";

const failureOf = (promise) =>
  promise.then(
    () => undefined,
    (error) => error,
  );

/** For each kind: how often it comes in a round, how many calls to Python that is, and the calls. */
function mix(jobs) {
  const doubled = (length) => async () => {
    const x = ones([length]);
    const y = await jobs.double(x);
    assert.equal(y.data[length - 1], 2);
    dispose([x, y]);
  };
  return {
    number: [780, 1, async (i) => assert.equal(await jobs.echo(i), i)],
    values: [60, 1, async (i) => assert.equal((await jobs.echo({ text: `${i}`, list: [i, null] })).list[0], i)],
    smallTensor: [80, 1, doubled(256)],
    bornShared: [10, 1, doubled(2 ** 15)],
    forgottenTensor: [5, 1, async () => assert.equal((await jobs.double(ones([16]))).size, 16)],
    handle: [
      15,
      2,
      async (i) => {
        const box = await jobs.Box(i);
        assert.equal(await box.open(), i);
        dispose(box);
      },
    ],
    forgottenHandle: [5, 1, async () => assert.ok(await jobs.Box(new Float32Array(4)))],
    error: [4, 1, () => scope(async () => assert.equal((await failureOf(jobs.fail(ones([4])))).type, "ValueError"))],
    callback: [10, 1, async (i) => assert.equal(await jobs.apply((value) => value + i, 1), i + 1)],
    callbackThatThrows: [
      2,
      1,
      async (i) => assert.ok(await failureOf(jobs.apply(() => Promise.reject(new Error("thrown")), i))),
    ],
    coroutine: [4, 1, async (i) => assert.equal(await jobs.later(i), i)],
    generator: [
      2,
      4,
      () =>
        scope(async () => {
          for await (const item of await jobs.count(ones([1]), 10)) if (item.item() === 3) break;
        }),
    ],
    cancelled: [
      2,
      1,
      async () => {
        const x = ones([4]);
        const controller = new AbortController();
        const { signal } = controller;
        assert.equal(await failureOf(jobs.wait(() => controller.abort(), x, kwargs({}, { signal }))), signal.reason);
        x.dispose();
      },
    ],
  };
}

function footprint(pid, { liveBytes, pooledBytes, segments, segmentsCreated }) {
  return {
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    mappings: readFileSync(`/proc/${pid}/maps`, "utf8").trim().split("\n").length,
    resident: 1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]),
    liveBytes,
    pooledBytes,
    segments,
    segmentsCreated,
  };
}

/** Waits until nothing but the module is held. If that never comes, the figures show it. */
async function measure(py, jobs) {
  for (let tries = 500; ; tries--) {
    globalThis.gc();
    await setTimeout(10);
    const allocated = await jobs.allocated();
    const [ours, theirs] = [stats(), await py.stats()];
    if (tries > 0 && ours.liveBytes + theirs.liveBytes + theirs.handles > 1) continue;
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    return {
      host: { ...footprint(process.pid, ours), heap: heapUsed + external },
      worker: { ...footprint(py.pid, theirs), handles: theirs.handles, ...allocated },
    };
  }
}

const [total, stages] = process.argv.slice(2).map(Number);
const py = await spawn();
const jobs = await py.import(new URL("jobs.py", import.meta.url));
const kinds = Object.values(mix(jobs));
for (let calls = 0, stage = 1; stage <= stages;) {
  // A round is made at once, since a million turns between two processes take minutes on a busy machine.
  const round = [];
  for (const [times, callsEach, run] of kinds) {
    for (let i = 0; i < times; i++) round.push(run(calls + i));
    calls += times * callsEach;
  }
  await Promise.all(round);
  if (calls < (stage * total) / stages) continue;
  console.log(JSON.stringify(await measure(py, jobs)));
  stage++;
}
await py.close();
