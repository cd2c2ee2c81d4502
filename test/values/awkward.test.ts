// @module-tag slow
import { afterAll, beforeAll, expect, test } from "vitest";
import { kwargs, PythonValue, scope } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { spawnWithFixtures } from "./support.js";

let py, lib;
beforeAll(async () => {
  py = await spawnWithFixtures();
  lib = await py.import("./awkward.py");
});
afterAll(() => py?.close());

const asValue = (source) => lib.evaluate(source, kwargs({}, { result: "value" }));

test.each([
  ["Unhashable()", "Unhashable"],
  ["Searched()", "Searched"],
  ["Lazy()", "Lazy"],
  ["Closed(a=1)", "Closed"],
  ["Resource('a')", "Resource"],
  ["Stock(1)", "Stock"],
  ["mock.Mock(spec=__import__('tensorspan').RawTensor)", "Mock"],
  ["__import__('numpy').empty((10**9, 0), 'U1')", "ndarray"],
])("%s is a handle, alone and beside other values", async (source, name) => {
  using alone = await lib.evaluate(source);
  const [first, holder] = await lib.evaluate(`[1, Holder(${source})]`);
  expect([String(alone), first, String(holder.item)]).toEqual([`[Python ${name}]`, 1, `[Python ${name}]`]);
  expect(await lib.evaluate("type(x.item).__name__", holder)).toBe(name);
});

test("py.value says what an object's own code raised, and only a to_value fails a result", async () => {
  await expectRejection(asValue("Closed(a=1)"), "ERR_VALUE", "reading it raised OSError: it is closed");
  await lib.evaluate("__import__('tensorspan').register(range, lambda _: 1 / 0, range)");
  await expect(lib.evaluate("Holder([range(1)])")).rejects.toThrow("ZeroDivisionError");
});

test.each([
  ["a graph of records that share their parts", "[nest(lambda x: Holder([x, x]), 60)]"],
  ["records that share a long list", "(lambda words: [Holder(words) for _ in range(9999)])([0.5] * 99999)"],
  ["a record that is too large for a message", "[Holder([None] * 2**25)]"],
])("%s stays in Python", async (_, source) => {
  expect(String((await lib.evaluate(source))[0])).toBe("[Python Holder]");
});

test("records that share a little are data", async () => {
  const records = await lib.evaluate("(lambda words: [Holder(words) for _ in range(99)])(['a'] * 999)");
  expect(records[98].item).toHaveLength(999);
});

test.each([
  "nest(lambda x: collections.UserDict(a=x), 300)",
  "nest(Indexed, 60)",
  "nest(lambda x: [x], 199, __import__('datetime').time(1, fold=1))",
  "nest(lambda x: [x], 199, __import__('torch').ones(2, requires_grad=True).to_sparse())",
  "nest(lambda x: [x], 198, __import__('torch').ones(2, requires_grad=True).to_sparse())",
])("%s crosses both ways at the limit of depth", async (source) => {
  expect(await lib.evaluate("type(x).__name__", await asValue(source))).toMatch(/^(dict|list|Indexed)$/);
});

test("a scope frees the graph of a sparse tensor", async () => {
  const source = "(x := __import__('torch').ones(2, requires_grad=True).to_sparse()), __import__('weakref').ref(x)";
  const reference = await scope(async () => (await lib.evaluate(source))[1]);
  expect(await lib.evaluate("x() is None", reference)).toBe(true);
});

test("a container that cannot be made from its items goes back as those items", async () => {
  const system = await lib.evaluate("platform.uname()");
  expect(await lib.evaluate("x == tuple(platform.uname())", system)).toBe(true);
  expect(await lib.evaluate("dict(x.items())", await lib.evaluate(`Parsing(a='"1"')`))).toEqual({ a: "1" });
});

test("a named tuple goes back though a field has the name of an array's method", async () => {
  const scores = await lib.evaluate("collections.namedtuple('Scores', 'map')(1.0)");
  expect(await py.repr(scores)).toBe("Scores(map=1.0)");
});

test("a record goes back through its descriptors, and as an exception", async () => {
  const stock = await asValue("Stock(1)");
  expect(await lib.evaluate("[x.count, vars(x)]", stock)).toEqual([1, {}]);
  stock.count = 2.2;
  expect(await py.repr(stock)).toBe("Stock(count=2)");
  expect(await py.repr(await asValue("Refusal(1)"))).toBe("Refusal(code=1)");
});

test("a changed record has nothing that was computed from its old fields", async () => {
  const [square, cube] = await asValue("[(x := Square(1)), Cube(side=x.perimeter)]");
  square.side = cube.side = 3;
  expect(await lib.evaluate("[x[0].area, x[0].perimeter, x[1]._volume]", [square, cube])).toEqual([9, 12, 27]);
});

test.each([
  ["Path | Sequence[Path]", "a", "PosixPath('a')"],
  ["Sequence[Holder] | Holder", [{ item: 1 }], "[Holder(item=1)]"],
  ["collections.abc.Iterable[Holder] | Holder", { item: 1 }, "Holder(item=1)"],
  ["Path | Sequence[str]", "a", "'a'"],
  ["list[Path] | list[str]", ["a"], "['a']"],
  ["list[str] | list[Holder]", [{ item: 1 }], "[Holder(item=1)]"],
  ["dict[int, int] | dict[str, int]", { 1: 1 }, "{'1': 1}"],
  ["tuple[tuple[Path]]", [["a", "b"], []], "((PosixPath('a'), PosixPath('b')), ())"],
  ["tuple[tuple[int, int], tuple[int, int]]", [[1, 2]], "[[1, 2]]"],
  ["PathLink", { key: "a" }, "PathLink(key=PosixPath('a'), rest=None)"],
  ["set[int]", [[1]], "[[1]]"],
  ["float | tuple[int, ...]", 1, "1"],
  ["float | list", 1, "1"],
  ["float | dict[int, float]", 1, "1.0"],
  ["Path", new PythonValue("PurePosixPath", "a"), "PosixPath('a')"],
  ["__import__('pandas').Timestamp", new Date(0), "Timestamp('1970-01-01 00:00:00+0000', tz='UTC')"],
])("%s takes %o", async (annotation, value, expected) => {
  using take = await lib.taking(annotation);
  expect(await take(value)).toBe(expected);
});

test("a recursive record with type variables converts in time that grows with its depth", async () => {
  let link = null;
  for (let i = 0; i < 60; i++) link = { key: "a", rest: link };
  using take = await lib.taking("Link[Path, int]");
  expect((await take(link)).match(/PosixPath/g)).toHaveLength(60);
});

test("type parameters convert in annotations that are text", async ({ skip }) => {
  skip(await lib.evaluate("__import__('sys').version_info < (3, 12)"), "Python 3.11 has no syntax for them");
  const source = `
from __future__ import annotations
from dataclasses import dataclass
from pathlib import Path
@dataclass
class Box[T]:
    item: T
    more: Box[T] | None = None
def take[U](box: Box[Path], items: tuple[U, Path]): return repr([box.more, items])`;
  await lib.evaluate("exec(x, globals())", source);
  expect(await lib.take({ item: "a", more: { item: "b" } }, [1, "c"])).toBe(
    "[Box(item=PosixPath('b'), more=None), (1, PosixPath('c'))]",
  );
});

test("a returned record stays itself where an abstract class allows it", async () => {
  using take = await lib.taking("Hashable | Mapping");
  expect(await take(await lib.Holder(1))).toBe("Holder(item=1)");
});

test("an enum's own failure to find a member is an error with a path", async () => {
  using take = await lib.taking("list[Level]");
  await expectRejection(take(["Low", "high"]), "ERR_VALUE", "args[0][1]: 'high' is no Level");
});

test("Pillow and pandas get the integers that they annotate as floats", async () => {
  using image = await py.call("PIL.Image:new", ["RGB", [2, 2], [255, 0, 0]]);
  await image.putpixel([0, 0], 7);
  expect([...(await image.getpixel([0, 0])), ...(await image.getpixel([1, 1]))]).toEqual([7, 0, 0, 255, 0, 0]);
  const instant = await py.call("pandas:to_datetime", [2 ** 53 - 1], { kwargs: { unit: "ns" } });
  expect(await lib.evaluate("x.value", instant)).toBe(2 ** 53 - 1);
});
