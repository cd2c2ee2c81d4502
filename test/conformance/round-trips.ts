// Seeded property tests. test/values runs the same properties on more seeds, and on other libraries' values.
import { afterAll, beforeAll, expect, test } from "vitest";
import { kwargs, scope } from "../../src/index.js";
import { collect } from "../support.js";
import type { Subject } from "./kind.js";
import { childrenOf, difference, randomSample } from "./random-values.js";

const SHOWN_FAILURES = 10;

/** `property` gives the description of a failure, or nothing. TENSORSPAN_TEST_SEED moves the range of seeds. */
export async function expectForSeeds(count: number, property: (seed: number) => Promise<string | null | undefined>) {
  const first = Number(process.env.TENSORSPAN_TEST_SEED ?? 0);
  const failures: string[] = [];
  for (let seed = first; seed < first + count && failures.length < SHOWN_FAILURES; seed++) {
    const failure = await scope(() => property(seed)).catch((error) => String(error));
    if (failure) failures.push(`seed ${seed}: ${failure}`);
  }
  if (failures.length > 0) expect.fail(failures.join("\n"));
}

/** A handle would go back as what it was without ever having crossed. */
function findHandle(value: unknown, path = "value"): string | undefined {
  if (typeof value === "function") return `${path} came as the handle ${String(value)}`;
  return childrenOf(value).reduce((found, [step, child]) => found ?? findHandle(child, path + step), undefined);
}

/** `sender` and `receiver` are random_values.py or a module like it, and `options` are those of its `Values`. */
export async function fromPython(sender, receiver, seed: number, options: { travels?: true; converts?: true } = {}) {
  const value = await sender.make(seed, kwargs(options, options.converts ? { result: "value" } : {}));
  return findHandle(value) ?? (await receiver.check(seed, value, kwargs(options)));
}

/** `lib` is random_values.py. */
export async function fromJavaScript(lib, seed: number) {
  const { value, source, returned } = randomSample(seed);
  return (await lib.check_source(source, value)) ?? difference(returned, await lib.echo(value));
}

export function roundTrips(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./random_values.py");
  });
  // Later parts count handles, so what the worker keeps for these values must not be freed during one of them.
  afterAll(collect);

  test("a random Python value goes back as what it was", () =>
    expectForSeeds(150, (seed) => fromPython(lib, lib, seed)));

  test("a random Python value goes back as what it was, after a conversion to values", () =>
    expectForSeeds(50, (seed) => fromPython(lib, lib, seed, { converts: true })));

  test("a random JavaScript value arrives as the manual says, and comes back equal", () =>
    expectForSeeds(100, (seed) => fromJavaScript(lib, seed)));

  test("a container with two keys that JavaScript would take for one is a handle, and the rest arrives", async () => {
    const [colors, wrapped, rest] = await w.py.eval({ result: "value" })`
      c = ${lib}.c
      [{c.Color.RED: "a", 1: "b"}, {c.Wrapper("a"), "a"}, {c.Color.RED, True}]
    `;
    expect([await w.py.len(colors), await w.py.len(wrapped), rest]).toEqual([2, 2, new Set([1, true])]);
  });

  test("a copy, which remembers nothing, is told from the value that it was made from", async () => {
    const value = await w.py.eval`{"a": [0.5, 1.0]}`;
    expect(await lib.check_source('{"a": [0.5, 1.0]}', value)).toBeNull();
    expect(await lib.check_source('{"a": [0.5, 1.0]}', structuredClone(value))).toBe(
      "value['a'][1]: expected 1.0 (float), but got 1 (int)",
    );
  });
}
