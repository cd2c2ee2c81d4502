import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { writeSection } from "../../scripts/bench/harness/document.js";
import { measure } from "../../scripts/bench/harness/measure.js";
import { atLeast, atMost, best, under, verdict } from "../../scripts/bench/harness/targets.js";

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
    sound: { median: 2.5, p99: 10, samples: 8, counters: {}, figures: {} },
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
  const targets = [atMost(1, "", 1), atMost(1, "", 1.001), under(1, "", 1), atLeast(2, "", 1.9), atMost(1, "", NaN)];
  expect(targets.map(verdict)).toEqual(["met", "MISSED", "MISSED", "MISSED", "not measured"]);
});

test("rewrites a suite's own section and leaves the rest of the page", async () => {
  const folder = await mkdtemp(join(tmpdir(), "tensorspan-bench-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, "performance.md"), "# Kept\n");
  const write = (name: string, median: number) => {
    const results = { timings: new Map([["a", { median, p99: 1, samples: 1, counters: {} }]]), absences: new Map() };
    const suite = { name, title: name, method: "", cases: [], versions: async () => [] };
    return writeSection(folder, suite, [{ name: "case", title: "a < b", results, targets: [] }]);
  };
  await write("first", 0.011);
  await write("second", 0.022);
  await write("first", 0.033);
  const page = await readFile(join(folder, "performance.md"), "utf8");
  expect(page.match(/^# Kept|\d+ ms/gm)).toEqual(["# Kept", "33 ms", "22 ms"]);
  expect(await readFile(join(folder, "charts/first.svg"), "utf8")).toMatch(/a &lt; b.*33 ms/s);
});
