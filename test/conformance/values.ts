import { expect, test } from "vitest";
import { float, kwargs, tensor, tuple } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import type { Subject } from "./kind.js";

const TABLE = [
  [null, "None"],
  [true, "True"],
  ["", "''"],
  ["é😀\0", "'é😀\\x00'"],
  ["\ud800", "'\\ud800'"],
  [`\ufeff${"a".repeat(100)}`, `'\\ufeff${"a".repeat(100)}'`],
  [Buffer.from([0, 255]), "b'\\x00\\xff'"],
  [0, "0"],
  [-0, "-0.0"],
  [0.1, "0.1"],
  [2 ** 31, "2147483648"],
  [2 ** 32, "4294967296"],
  [-(2 ** 53) + 1, "-9007199254740991"],
  [2 ** 53, "9007199254740992.0"],
  [2n ** 53n, "9007199254740992"],
  [2n ** 63n - 1n, "9223372036854775807"],
  [2n ** 63n, "9223372036854775808"],
  [-(2n ** 63n) - 1n, "-9223372036854775809"],
  [10n ** 100n, `1${"0".repeat(100)}`],
  [NaN, "nan"],
  [Infinity, "inf"],
  [-Infinity, "-inf"],
  [5e-324, "5e-324"],
  [[], "[]"],
  [tuple(1, "a"), "(1, 'a')"],
  [new Set([1]), "{1}"],
  [{}, "{}"],
  [{ a: [1], then: 2 }, "{'a': [1], 'then': 2}"], // oxlint-disable-line unicorn/no-thenable
  [JSON.parse('{"__proto__": 1}'), "{'__proto__': 1}"],
  [new Map([[1, "a"]]), "{1: 'a'}"],
  [new Map([[tuple(1, 2), null]]), "{(1, 2): None}"],
].map(([value, python]) => ({ value, python }));

export function values(w: Subject) {
  test.each(TABLE)("$python crosses exactly both ways, nested too", async ({ value, python }) => {
    expect(await w.lib.show(value)).toBe(python);
    const back = await w.lib.echo(value);
    expect(back).toStrictEqual(value);
    expect(await w.lib.show(back)).toBe(python);
    expect(await w.lib.show([{ k: value }])).toBe(`[{'k': ${python}}]`);
    expect(await w.lib.echo([{ k: value }])).toStrictEqual([{ k: value }]);
  });

  test("a whole number is an int unless float() marks it, and a small bigint comes back as a number", async () => {
    expect(await w.lib.show([1, float(1), float(-0), float(2 ** 40), 1n])).toBe("[1, 1.0, -0.0, 1099511627776.0, 1]");
    expect(await w.lib.echo(5n)).toBe(5);
  });

  test("undefined is left out of kwargs, and is None elsewhere", async () => {
    const shown = await w.lib.show(undefined, { a: undefined }, kwargs({ b: undefined, c: [undefined] }));
    expect(shown).toBe("((None, {'a': None}), {'c': [None]})");
  });

  test.each([
    ["Level.HIGH", 2],
    ["bytearray(b'a')", Buffer.from("a")],
    ["frozenset([1])", new Set([1])],
    ["collections.OrderedDict(a=1)", { a: 1 }],
  ])("%s arrives as a plain value", async (source, expected) => {
    expect(await w.lib.evaluate(source)).toStrictEqual(expected);
  });

  test("a named tuple is an array with named fields", async () => {
    const point = await w.lib.evaluate("Point(1, 2)");
    expect([[...point], point.x, point.y]).toEqual([[1, 2], 1, 2]);
  });

  test("a dict with a callable under 'then' is not taken for a promise", async () => {
    const result = await w.lib.evaluate("{'then': lambda *args: 7}");
    expect(await result.get("then")()).toBe(7);
  });

  test("a value that cannot cross gives an error that names its path", async () => {
    const cycle: any = { list: [] };
    cycle.list.push(cycle);
    await expectRejection(w.lib.echo(cycle), "ERR_VALUE", "args[0].list[0]: it is args[0], a cycle");
    await expectRejection(w.lib.echo({ a: [/a/] }), "ERR_VALUE", /args\[0\]\.a\[0\].*RegExp/);
    await expectRejection(w.lib.echo(kwargs({ value: [Symbol()] })), "ERR_VALUE", "kwargs.value[0]");
    await expectRejection(w.lib.echo(Promise.resolve()), "ERR_VALUE", "await");
    await expectRejection(w.lib.echo(new ArrayBuffer(1)), "ERR_VALUE", "typed array");
    await expectRejection(w.lib.echo(kwargs({}), 1), "ERR_VALUE", "must be the last");
    await expectRejection(w.lib.echo(new Set([[1]])), "ERR_VALUE", "tuple(...)");
    const gone = tensor([1]);
    gone.dispose();
    await expectRejection(w.lib.echo({ gone }), "ERR_DISPOSED", "args[0].gone");
  });

  test("keys that only one language tells apart are never merged", async () => {
    await expectRejection(w.lib.echo(new Set([1, true])), "ERR_VALUE", "equal in Python");
    using twins = await w.lib.evaluate("{float('nan'): 1, float('nan'): 2}");
    await expectRejection(w.py.value(twins), "ERR_VALUE", "equal in JavaScript");
  });

  test("values nest 200 levels deep and no deeper", async () => {
    let deep: any = 0;
    for (let i = 0; i < 200; i++) deep = i % 2 ? [deep] : { deep };
    expect(await w.lib.echo(deep)).toEqual(deep);
    await expectRejection(w.lib.echo([deep]), "ERR_VALUE", "200 levels");
  });

  test("a value too large for a message is refused before it is built", { tags: "slow" }, async () => {
    const holes = [];
    holes.length = 2 ** 31;
    await expectRejection(w.lib.echo(holes), "ERR_TOO_LARGE", "as a tensor");
    await expectRejection(w.lib.echo(Array(2000).fill(Buffer.alloc(2 ** 20))), "ERR_TOO_LARGE");
    await expectRejection(w.lib.evaluate("[[None] * 2**20] * 2**20"), "ERR_TOO_LARGE", "as a tensor");
    await expectRejection(w.lib.evaluate("['a' * 2**20] * 2**20"), "ERR_TOO_LARGE");
    expect(await w.lib.echo(1)).toBe(1);
  });
}
