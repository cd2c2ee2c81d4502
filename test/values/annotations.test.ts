// @module-tag slow
import { afterAll, beforeAll, describe, test } from "vitest";
import { expectForSeeds } from "../conformance/round-trips.js";
import { spawnWithFixtures } from "./support.js";

let py, lib;
beforeAll(async () => {
  py = await spawnWithFixtures();
  lib = await py.import("./random_annotations.py");
});
afterAll(() => py?.close());

describe.each(["msgspec", "pydantic"])("compared with %s", (library) => {
  test("a random annotation converts plain data to the same value", () =>
    expectForSeeds(600, async (seed) => {
      const { json, compare } = await lib.make(seed, library);
      return compare(JSON.parse(json));
    }));

  test("a record with one wrong part is refused", () =>
    expectForSeeds(300, async (seed) => {
      const { json, isValid, compare } = await lib.make(seed, library, true);
      // pydantic also takes much that is not of its type, such as a number for a date.
      if (isValid && library === "pydantic") return undefined;
      return compare(JSON.parse(json)).catch((error) => (!isValid && error.code === "ERR_VALUE" ? null : `${error}`));
    }));
});
