// @module-tag slow
import { afterAll, beforeAll, test } from "vitest";
import { expectForSeeds, fromJavaScript, fromPython } from "../conformance/round-trips.js";
import { spawnWithFixtures } from "./support.js";

let workers = [];
let first, second;

beforeAll(async () => {
  workers = await Promise.all([spawnWithFixtures(), spawnWithFixtures()]);
  [first, second] = await Promise.all(workers.map((py) => py.import("./library_values.py")));
}, 180_000);
afterAll(() => Promise.all(workers.map((py) => py.close())));

test("a random value goes back to its worker as what it was", () =>
  expectForSeeds(2000, (seed) => fromPython(first, first, seed)));

test("a random value goes back as what it was, after a conversion to values", () =>
  expectForSeeds(1000, (seed) => fromPython(first, first, seed, { converts: true })));

test("a random value reaches another worker as what it was", () =>
  expectForSeeds(2000, (seed) => fromPython(first, second, seed, { travels: true })));

test("a change to one field goes back, and the other fields stay what they were", () =>
  expectForSeeds(1000, async (seed) => {
    const value = await first.make_with(seed, ["old"]);
    if (seed % 2 === 0) value.first = ["new"];
    else value.first[0] = "new";
    return first.check_with(seed, ["new"], value);
  }));

test("a random JavaScript value arrives as the manual says, and comes back equal", async () => {
  const lib = await workers[0].import("random_values");
  await expectForSeeds(2000, (seed) => fromJavaScript(lib, seed));
});
