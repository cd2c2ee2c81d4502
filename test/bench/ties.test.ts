import { expect, test } from "vitest";
import { summarize } from "../../scripts/bench/harness/statistics.js";
import { resultsTable, targetsTable } from "../../scripts/bench/harness/tables.js";
import {
  compare,
  lossesOf,
  passesStrictRun,
  speedAtLeast,
  timeAtMost,
  verdict,
} from "../../scripts/bench/harness/targets.js";

/** Three rounds whose noise is 2%, so that a ratio of two such contenders has 4%. */
const around = (time) => summarize([[time * 0.98], [time], [time * 1.02]]);
const race = (ours, peer = around(1)) => ({
  timings: new Map(Object.entries({ tensorspan: ours, peer })),
  absences: new Map(),
});
const noSlower = (results) => timeAtMost(1, "Time", compare(results, "tensorspan", "peer"));

test("takes noise from the spread between rounds, and not from that within one", () => {
  expect(around(5).noise).toBeCloseTo(0.02, 10);
  expect(summarize([[1, 2, 50], [2], [0.1, 2, 3]]).noise).toBe(0);
});

test("lets no single disturbed round excuse a miss", () => {
  expect(verdict(noSlower(race(summarize([[1.1], [1.11], [9]]))))).toBe("MISSED");
});

test.each([
  [0.95, "met", true],
  [0.97, "tie", true],
  [1.03, "tie", true],
  [1.05, "MISSED", false],
])("calls %d times the peer's time %s, with a noise of 4 in 100", (time, expected, passes) => {
  const results = race(around(time));
  const asSpeed = speedAtLeast(1, "Speed", compare(results, "tensorspan", "peer"));
  expect([noSlower(results), asSpeed].map(verdict)).toEqual([expected, expected]);
  expect(passesStrictRun(noSlower(results))).toBe(passes);
  expect(lossesOf({ results, targets: [asSpeed] })).toHaveLength(passes ? 0 : 1);
  expect(lossesOf({ results, targets: [], pairs: [["tensorspan", "peer"]] })).toHaveLength(passes ? 0 : 1);
});

test("judges a tie against the target's limit, which need not be 1", () => {
  const against = (time) => verdict(timeAtMost(0.5, "", compare(race(around(time)), "tensorspan", "peer")));
  expect([0.51, 0.53, 1].map(against)).toEqual(["tie", "MISSED", "MISSED"]);
});

test("finds no tie where one round gave no noise, and fails a strict run that lacks a contender", () => {
  expect(verdict(noSlower(race(summarize([[1.001]]))))).toBe("MISSED");
  expect(passesStrictRun(timeAtMost(1, "", compare(race(around(1)), "tensorspan", "absent")))).toBe(false);
});

test("shows noise and ties in the tables", () => {
  const results = race(around(1.03));
  expect(resultsTable(results)).toMatch(/tensorspan +\| 1.03 s +\| ±2% .*\| 1.03×, a tie /);
  expect(resultsTable(race(around(1.05)))).not.toContain("tie");
  expect(targetsTable([{ name: "case", targets: [noSlower(results)] }])).toMatch(/1.03× +\| ±4% +\| tie /);
});
