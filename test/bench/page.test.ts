import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { DATA_FILE, readRuns, writeRun } from "../../scripts/bench/harness/data-file.js";
import { MARKER, renderPage, writePage } from "../../scripts/bench/harness/page.js";
import { atMost, compare, timeAtMost, verdict } from "../../scripts/bench/harness/targets.js";

const docs = fileURLToPath(new URL("../../docs", import.meta.url));
const read = (folder, path) => readFileSync(join(folder, path), "utf8");

function temporaryDocs() {
  const folder = mkdtempSync(join(tmpdir(), "tensorspan-bench-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "performance.md"), `# Kept\n\n${MARKER}\n\nStale\n`);
  return folder;
}

/** A run in which the peer takes 10 ms in each case, and a ratio's noise is 4%. */
function run(suite, ourTimes) {
  const cases = Object.entries(ourTimes).map(([name, time]) => {
    const timing = (median) => ({ median, p99: 1, samples: 123_456, noise: 0.02 });
    const timings = new Map(Object.entries({ tensorspan: timing(time), peer: timing(0.01) }));
    const results = { timings, absences: new Map([["broken", { reason: "it crashed", failed: true }]]) };
    return { name, title: "a < b", results, targets: [timeAtMost(1, "Time", compare(results, "tensorspan", "peer"))] };
  });
  return { name: suite, title: suite, date: "2030-01-02", machine: "a machine", versions: ["peer 1.0"], cases };
}

test("docs/performance.md and its charts agree with the data file", () => {
  const rendered = renderPage(docs);
  expect(rendered.has("charts/bridge.svg")).toBe(true);
  for (const [path, text] of rendered)
    expect(read(docs, path), `${path} needs \`npm run bench -- --render\``).toBe(text);
});

test("replaces one suite's lines in place, and leaves every other line as it was", () => {
  const folder = temporaryDocs();
  const before = read(docs, DATA_FILE);
  writeFileSync(join(folder, DATA_FILE), before);
  writeRun(folder, run("compute", { only: 0.02 }));
  const others = (text) => text.replace(/^\{"(suite":"compute"|case":"compute:).*\n/gm, "");
  expect(others(read(folder, DATA_FILE))).toBe(others(before));
  const runs = readRuns(folder);
  expect(runs.map(({ name }) => name)).toEqual(readRuns(docs).map(({ name }) => name));
  expect(runs.find(({ name }) => name === "compute")).toEqual(run("compute", { only: 0.02 }));
});

test("keeps a target that was not measured from passing as met", () => {
  const folder = temporaryDocs();
  writeRun(folder, {
    ...run("suite", {}),
    cases: [{ name: "case", title: "", targets: [atMost(0, "Copies", NaN, "")] }],
  });
  expect(readRuns(folder)[0].cases[0].targets.map(verdict)).toEqual(["not measured"]);
});

test("renders losses, ties, failures and the chart below the hand-written part", () => {
  const folder = temporaryDocs();
  writeRun(folder, run("remote", { "send-curve": 0.0103, "fetch-curve": 0.033 }));
  writePage(folder);
  const page = read(folder, "performance.md");
  const [kept, losses, suite] = page.split(/^## /m);
  expect(kept).toBe(`# Kept\n\n${MARKER}\n\n`);
  expect(losses).toContain("(`remote:fetch-curve`) | tensorspan | peer | 3.3× |");
  expect(losses).not.toMatch(/send-curve|No noise/);
  expect(suite).toContain("(`send-curve`) | 10.3 ms | peer: 10 ms (1.03×, a tie) |");
  expect(suite).toMatch(/2030-01-02.*a machine.*peer 1.0.*broken failed in `send-curve`/);
  expect(read(folder, "charts/remote.svg")).toMatch(/a &lt; b.*33 ms/s);
});
