import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { measure } from "../../scripts/bench/harness/measure.js";
import { pythonContender } from "../../scripts/bench/harness/python-contender.js";
import { atMost, best, compare, speedAtLeast, under, verdict } from "../../scripts/bench/harness/targets.js";
import { python } from "../support.js";

const module = new URL("contender.js", import.meta.url);

test("gives no figure to a contender that crashes, goes wrong or disagrees, and owns up to it", async () => {
  const contenders = [
    { name: "sound", module, input: { digest: 1 } },
    { name: "crashes", module, input: { digest: 1, fault: "crash" } },
    { name: "goes wrong", module, input: { digest: 1, fault: "goes wrong" } },
    { name: "disagrees", module, input: { digest: 1.01 } },
    { name: "sits out", module, input: {}, skip: "too large" },
  ];
  const results = await measure(contenders, { rounds: 2 }, false);
  expect(Object.fromEntries(results.timings)).toEqual({
    sound: { median: 2.5, p99: 10, samples: 8, noise: 0, byOperation: {}, counters: {}, figures: {} },
  });
  expect(Object.fromEntries(results.absences)).toEqual({
    crashes: { failed: true, reason: "its process ended with SIGKILL" },
    "goes wrong": { failed: true, reason: "wrong after the rounds" },
    disagrees: { failed: true, reason: "its result differs from that of sound" },
    "sits out": { failed: false, reason: "too large" },
  });
  expect(best(results, ["sound", "crashes", "sits out"]).label).toBe("sound; without crashes");
});

test("calls a target met only when its figure is within the limit", () => {
  const slow = speedAtLeast(2, "", { ours: "a", peer: "b", ratio: 1 / 1.9 });
  const targets = [atMost(1, "", 1), atMost(1, "", 1.001), under(1, "", 1), slow, atMost(1, "", NaN)];
  expect(targets.map(verdict)).toEqual(["met", "MISSED", "MISSED", "MISSED", "not measured"]);
});

test("measures the noise of each operation between the rounds, and leaves out the warm-up", async () => {
  const warmUp = { steady: [1000], drifting: [1000] };
  const turns = [warmUp, ...[9, 10, 12].map((time) => ({ steady: [1, 2, 30], drifting: [time] }))];
  const results = await measure([{ name: "a", module, input: { digest: 1, turns } }], { rounds: 3 }, false);
  expect(results.timings.get("a")).toMatchObject({
    median: 12,
    noise: 1 / 12,
    samples: 3,
    byOperation: { steady: { median: 2, noise: 0, samples: 9 }, drifting: { median: 10, noise: 0.1, samples: 3 } },
  });
  expect(compare(results, "a", "a", "drifting").noise).toBe(0.2);
});

test("times a Python script, and gives no figure to one that finds its result wrong", async () => {
  const script = fileURLToPath(new URL("contender.py", import.meta.url));
  const contenders = ["sound", "wrong"].map((name) => pythonContender(name, python, script, [name]));
  const { timings, absences } = await measure(contenders, { seconds: 0.01, rounds: 2 }, false);
  expect(timings.get("sound").figures).toEqual({ answer: 42 });
  expect(timings.get("sound").byOperation.sleep.median).toBeGreaterThanOrEqual(0.001);
  expect(Object.fromEntries(absences)).toEqual({ wrong: { failed: true, reason: "contender.py ended early" } });
});
