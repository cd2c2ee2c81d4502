// Long lists and large binaries have shorter forms on the wire, and are converted together. None of that may show.
import { afterAll, beforeAll, expect, test } from "vitest";
import { dispose, PythonObject, tensor, tuple } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { collect } from "../support.js";
import type { Subject } from "./kind.js";

const COUNT = 20;
const many = (make) => Array.from({ length: COUNT }, (_, index) => make(index));
const withLast = (item, last) => many((index) => (index === COUNT - 1 ? last : item));

const LISTS = Object.entries({
  texts: many((index) => ["", "a", "é", "😀"][index % 4]),
  "empty texts": many(() => ""),
  "texts of several pieces": many((index) => String(index).repeat(2000)),
  "a text with U+0000": withLast("a", "a\0b"),
  "a text with U+FEFF": withLast("\ufeffa", "\ufeff"),
  "the halves of a surrogate pair": many((index) => (index % 2 ? "\ude00" : "\ud83d")),
  "texts and a number": withLast("a", 1),
  rows: many((id) => ({ id, label: `n${id}`, box: [id, 0.5], none: null, big: 2n ** 70n, inner: { a: tuple(id) } })),
  "rows of rows": many(() => ({ rows: many((id) => ({ id })), texts: many(String) })),
  "rows with awkward keys": many((id) => JSON.parse(`{"b": 1, "__proto__": ${id}, "then": 3, "toString": 4, "": 5}`)),
  "rows and another order": withLast({ a: 1, b: 2 }, { b: 2, a: 1 }),
  "rows and another key": withLast({ a: 1 }, { b: 1 }),
  "rows and a longer one": withLast({ a: 1 }, { a: 1, b: 2 }),
  "rows and a list": withLast({ a: 1 }, ["a", 1]),
  "empty rows": many(() => ({})),
  maps: many((id) => new Map([[1, id]])),
});

export function bulk(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./ordinary.py");
  });
  // Later parts measure memory, which the large Buffers hold until they are collected.
  afterAll(collect);

  async function pass(annotation, value) {
    using take = await lib.taking(annotation);
    return await take(value);
  }

  test.each(LISTS)("a long list of %s crosses as its items do", async (_, list) => {
    const shown = await Promise.all(list.map((item) => w.lib.show(item)));
    expect(await w.lib.show(list)).toBe(`[${shown.join(", ")}]`);
    expect(await w.lib.echo(list)).toStrictEqual(list);
  });

  test.each([
    "[{'b': float(i), '2': How.SUM, '1': (i, [1.0, 0.5])} for i in range(20)]",
    "[{'score': i / 2, 'when': Path('a'), 'box': [i / 2, -0.0]} for i in range(20)]",
    "[[i / 2 for i in range(20)], [1e300, 2.0**40, 0.0] * 9, [0.0, -0.0] * 9, [1.0, 1] * 9]",
    "[Layer(i, How.SUM) for i in range(20)]",
    "[Scaled(float(i), 3) for i in range(20)]",
    "[Box([{'a': 1.0}] * 20), Box(['a'] * 20)]",
  ])("%s goes back as what it was", async (source) => {
    const value = await lib.evaluate(source);
    expect(await w.lib.show(value)).toBe(await lib.evaluate(`repr(${source})`));
  });

  test("a change inside a record's rows or texts goes back", async () => {
    const boxes = await lib.evaluate("[Box([{'a': 1} for _ in range(20)]), Box(['a'] * 20)]");
    boxes[0].item[19].a = 2;
    boxes[1].item[19] = "b";
    expect(await lib.evaluate("repr([box.item[18:] for box in x])", boxes)).toBe("[[{'a': 1}, {'a': 2}], ['a', 'b']]");
  });

  test.each([
    ["Layer", { size: 1 }],
    ["Layer", { how: "sum", size: 1 }],
    ["Layer", { size: 1, how: undefined }],
    ["Config", { name: "a", rate: 1, layers: [{ size: 1 }], output: null }],
    ["Config", { name: "a", total: 5 }],
    ["Scaled", { size: 2, factor: 3 }],
    ["Box[tuple[int, float]]", { item: [1, 2] }],
    ["Box[list[float]]", { item: [1, 2.5] }],
    ["Span", { start: 1 }],
    ["Options", { where: "a" }],
    ["tuple[float, ...]", [1, 2]],
    ["tuple[int, How]", [1, "sum"]],
    ["dict[str, float]", { a: 1, b: undefined }],
  ])("a long list of %s converts as each item does: %j", async (annotation, item) => {
    const one = await pass(annotation, item);
    const items = many(() => item);
    expect(await pass(`list[${annotation}]`, items)).toBe(`[${many(() => one).join(", ")}]`);
  });

  test.each([
    ["Layer", { size: 1 }, { size: "a" }, /args\[0\]\[19\]\.size: /],
    ["Layer", { size: 1 }, { sise: 1 }, /args\[0\]\[19\]: Layer has no field 'sise'/],
    ["Layer", { size: 1 }, { size: 1, x: 1 }, /args\[0\]\[19\]: Layer has no field 'x'/],
    ["Layer", { how: "sum" }, { how: "sum" }, /args\[0\]\[0\]: it lacks 'size'/],
    ["Box[list[float]]", { item: [1] }, { item: [1, "a"] }, /args\[0\]\[19\]\.item\[1\]: /],
    ["Box[tuple[int, int]]", { item: [1, 2] }, { item: [1] }, /args\[0\]\[19\]\.item: expected 2 items/],
    ["Box[Layer]", { item: { size: 1 } }, { item: { size: null } }, /args\[0\]\[19\]\.item\.size: /],
    ["dict", { a: [] }, { a: [new Set([[1]])] }, /args\[0\]\[19\]\['a'\]\[0\]: Python cannot hash a list/],
  ])("one bad %s in a long list is named: %j, %j", async (annotation, item, last, message) => {
    await expectRejection(pass(`list[${annotation}]`, withLast(item, last)), "ERR_VALUE", message);
  });

  test("records are made, and refused, in the order of their list", async () => {
    const rows = many((size) => ({ first: { size }, second: { size } }));
    expect(await lib.order_of_making(rows)).toEqual([...Array(2 * COUNT).keys()]);
    const bad = many((index) => ({ size: index === 3 ? "a" : 1, how: index === 1 ? "none" : "sum" }));
    await expectRejection(pass("list[Layer]", bad), "ERR_VALUE", /args\[0\]\[1\]\.how: /);
  });

  test("a callback's arguments are tensors of their own, even of one array", async () => {
    using x = tensor([1]);
    using twice = await lib.evaluate("lambda callback, x: [callback(x, x) for _ in range(2)]");
    expect(await twice((a, b) => (dispose([a, b]), a === b), x)).toEqual([false, false]);
  });

  test("a tensor that appears in every row is one array, and comes back as one tensor", async () => {
    using x = tensor([1, 2]);
    const rows = many((id) => ({ id, x }));
    expect(await lib.evaluate("len({id(row['x']) for row in x})", rows)).toBe(1);
    const back = await w.lib.echo(rows);
    using first = back[0].x;
    expect(new Set(back.map((row) => row.x))).toEqual(new Set([first]));
    expect(first.toArray()).toEqual([1, 2]);
  });

  test("a Python object keeps long lists as its arguments and items", async () => {
    const object = new PythonObject("a.B", { args: many(String), items: many((id) => ({ id })) });
    expect(await w.lib.echo(object)).toEqual(object);
  });

  test.each([23_333, 1_400_000])("%i times 3 bytes cross as they were at the call, into Buffers", async (count) => {
    const given = Buffer.alloc(3 * count + 3, "abc").subarray(3);
    const expected = Buffer.from(given);
    const echoed = w.lib.echo({ given, again: given });
    given.fill(0);
    const back = await echoed;
    expect(Buffer.isBuffer(back.given) && back.given.equals(expected)).toBe(true);
    back.given.fill(0);
    expect(Buffer.isBuffer(back.again) && back.again.equals(expected)).toBe(true);
    expect(await lib.evaluate("[type(x).__name__, x.count(b'abc')]", back.again)).toEqual(["bytes", count]);
    const array = await lib.evaluate("bytearray(x)", expected);
    expect(await lib.evaluate("[type(x).__name__, len(x)]", array)).toEqual(["bytearray", 3 * count]);
  });
}
