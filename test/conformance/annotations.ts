import { beforeAll, expect, test } from "vitest";
import { kwargs, tuple } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import type { Subject } from "./kind.js";

export function annotations(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./ordinary.py");
  });

  async function pass(annotation, value) {
    using take = await lib.taking(annotation);
    return await take(value);
  }

  test.each([
    ["How", "sum", "<How.SUM: 'sum'>"],
    ["Color", 2, "<Color.BLUE: 2>"],
    ["Color", "RED", "<Color.RED: 1>"],
    ["How | str", "sum", "'sum'"],
    ["Path | None", "a/b", "PosixPath('a/b')"],
    ["Path | None", null, "None"],
    ["Decimal", 0.1, "Decimal('0.1')"],
    ["list[Decimal]", ["1.10", 2], "[Decimal('1.10'), Decimal('2')]"],
    ["date", "2024-02-29", "datetime.date(2024, 2, 29)"],
    ["date", new Date("2024-02-29"), "datetime.date(2024, 2, 29)"],
    ["timedelta", "PT1M30S", "datetime.timedelta(seconds=90)"],
    ["bytes", Uint8Array.of(0, 255).subarray(1), "b'\\xff'"],
    [
      "dict[str, list[bytearray]]",
      { a: [Uint8Array.of(1), Buffer.of(2)] },
      "{'a': [bytearray(b'\\x01'), bytearray(b'\\x02')]}",
    ],
    ["tuple[int, float]", [1, 2], "(1, 2.0)"],
    ["tuple[float, ...]", [1, 2], "(1.0, 2.0)"],
    ["frozenset[How]", ["sum"], "frozenset({<How.SUM: 'sum'>})"],
    ["Sequence[How]", tuple("sum"), "(<How.SUM: 'sum'>,)"],
    ["dict[int, str]", { 1: "a" }, "{1: 'a'}"],
    ["dict[How, float]", { sum: 1 }, "{<How.SUM: 'sum'>: 1.0}"],
    ["Span", [1], "Span(start=1.0, end=9.0)"],
    ["Span", { start: 1, end: 2 }, "Span(start=1.0, end=2.0)"],
    ["Options", { where: "a", how: undefined }, "{'where': PosixPath('a')}"],
    ["Layer", { size: 1, how: undefined }, "Layer(size=1, how=<How.MEAN: 'mean'>)"],
    ["Circle", { radius: 1 }, "Circle(radius=1.0)"],
    ["Scaled", { size: 2, factor: 3 }, "Scaled(size=6.0)"],
    ["Box[Path]", { item: "a" }, "Box(item=PosixPath('a'))"],
    ["dict | Layer", { size: 1 }, "{'size': 1}"],
    [
      "Add | Multiply",
      { kind: "multiply", left: { left: 1 } },
      "Multiply(left=Add(left=1, kind='add'), kind='multiply')",
    ],
    ["list[Money]", [{ cents: 1 }], "[Money(1)]"],
    ["int", "no check", "'no check'"],
    ["Missing", { a: 1 }, "{'a': 1}"],
  ])("%s converts %o", async (annotation, value, expected) => {
    expect(await pass(annotation, value)).toBe(expected);
  });

  test.each([
    ["How", "median", "args[0]: 'median' is no How, whose values are 'mean', 'sum'."],
    ["Color", true, "True is no Color"],
    ["list[Path]", ["a", 1], "args[0][1]: expected Path, but got 1."],
    ["date", new Date(1), "depends on the zone"],
    ["Decimal", "ten", "'ten' is no Decimal"],
    ["Config", null, "expected Config, but got None"],
    ["Config", {}, "args[0]: it lacks 'name', which Config requires."],
    ["Config", { name: "a", rat: 1 }, "Config has no field 'rat'"],
    ["Config", { name: "a", rate: -1 }, "Config raised ValueError: the rate is negative"],
    ["dict[str, Config]", { a: { name: "a", layers: [{ size: 1.5 }] } }, "args[0]['a'].layers[0].size: expected int"],
    ["Box[tuple[int, int]]", { item: [1] }, "args[0].item: expected 2 items, but got 1."],
    ["Box[bytes]", { item: "YQ==" }, "expected bytes"],
    ["Money", {}, "Money raised KeyError: 'cents'"],
  ])("%s refuses %o", async (annotation, value, message) => {
    await expectRejection(pass(annotation, value), "ERR_VALUE", message);
  });

  test.runIf(w.hasNumpy)("nested arrays of strings become an array of text", async () => {
    using annotation = await lib.evaluate("list[np.ndarray]");
    expect(
      await pass(annotation, [
        ["a", "bc"],
        ["a", 1],
      ]),
    ).toBe("[array(['a', 'bc'], dtype='<U2'), ['a', 1]]");
  });

  test("a whole float that Python returned fits a field for an integer", async () => {
    expect(await pass("Layer", await lib.evaluate("{'size': 2.0}"))).toMatch(/^Layer\(size=2,/);
  });

  test("a keyword is converted too, and named in the error", async () => {
    expect(await lib.identifier(kwargs({ value: crypto.randomUUID() }))).toBe(4);
    await expectRejection(lib.identifier(kwargs({ value: "no" })), "ERR_VALUE", "kwargs.value: 'no' is no UUID");
  });

  test("nested unions fail in time that grows with their depth", async () => {
    let deep: any = "no number";
    for (let i = 0; i < 60; i++) deep = { left: deep };
    await expectRejection(pass("Add | Multiply", deep), "ERR_VALUE", "but got 'no number'");
  });

  test("a handle passes as it is, and a returned record as the dict that its annotation asks for", async () => {
    using items = await lib.evaluate("['a']", kwargs({}, { result: "handle" }));
    expect(await pass("tuple[Path, ...]", items)).toBe("['a']");
    expect(await pass("dict", await lib.Box(1))).toBe("{'item': 1}");
    expect(await pass("Layer", await lib.evaluate("collections.OrderedDict(size=1)"))).toMatch(/^Layer\(size=1/);
  });
}
