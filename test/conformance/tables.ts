import { createRequire } from "node:module";
import * as arrow from "apache-arrow";
import { describe, expect, test } from "vitest";
import { scope, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import type { Subject } from "./kind.js";

const SLOW = { tags: ["slow"] };
const MOMENT = Date.UTC(2024, 0, 31, 12);
const LONG = "longer than twelve bytes 😀";
const COLUMNS = {
  text: ["a", null, LONG],
  kind: ["x", null, "y"],
  count: [1n, null, 2n ** 60n + 1n],
  score: [0.5, NaN, 2],
  flag: [true, null, false],
  when: [MOMENT, null, MOMENT],
  price: ["12.34", null, "-0.05"],
  nested: [[[1.5], []], null, [[2.5, 3.5]]],
  record: [{ prices: ["1.5"] }, null, { prices: [] }],
  nothing: [null, null, null],
};
const LIBRARIES = ["pandas", "polars", "pyarrow"];
const OTHERS = [
  "batch",
  "indexed",
  "offset range",
  "dated",
  "levels",
  "mixed labels",
  "grouped",
  "binned",
  "arrow dtypes",
  "series",
  "polars series",
];

function plain(value) {
  if (value instanceof arrow.Vector) return [...value].map(plain);
  if (!value?.toJSON) return value;
  return Object.fromEntries(Object.entries(value.toJSON()).map(([key, child]) => [key, plain(child)]));
}

function columnsOf(table) {
  return Object.fromEntries(table.schema.names.map((name) => [name, plain(table.getChild(name))]));
}

export function tables(w: Subject) {
  const call = (name, ...args) => w.py.call(`./tables.py:${name}`, args);
  const valueOf = (name, ...args) => w.py.call(`./tables.py:${name}`, args, { result: "value" });

  describe.runIf(w.hasNumpy)("of pandas, Polars and pyarrow", SLOW, () => {
    test.each(LIBRARIES)("a table of %s is a handle, whose value is an Arrow table that reads right", async (name) => {
      const table = await scope(async () => w.py.value(await call("make", name)));
      expect(table).toBeInstanceOf(arrow.Table);
      expect(table).toBeInstanceOf(createRequire(import.meta.url)("apache-arrow").Table);
      expect(columnsOf(table)).toEqual(COLUMNS);
      expect(columnsOf(arrow.tableFromIPC(arrow.tableToIPC(table)))).toEqual(COLUMNS);
      expect(columnsOf((await valueOf("nested", name)).tables[0])).toEqual(COLUMNS);
    });

    test.each([...LIBRARIES, ...OTHERS])("%s goes back as it was, whole or sliced", async (name) => {
      const table = await valueOf("make", name);
      await expect(call("assert_same", table, name)).resolves.toBeNull();
      await expect(call("assert_same", table.slice(1), name, 1)).resolves.toBeNull();
    });

    test.each(LIBRARIES)("a table of %s with no rows keeps its columns", async (name) => {
      const table = await valueOf("make", `${name}, no rows`);
      expect([table.numRows, plain(table.getChild("count"))]).toEqual([0, []]);
      await call("assert_same", table, `${name}, no rows`);
    });

    test("an index is a column unless it is the default, and columns may be selected, replaced and added", async () => {
      const [table, indexed] = [await valueOf("make", "pandas"), await valueOf("make", "indexed")];
      expect(columnsOf(indexed)).toEqual({ 0: [0, 2, 4], 1: [1, 3, 5], key: ["a", "b", "c"] });
      await call("assert_same", table.select(["price", "kind"]), "pandas", 0, ["price", "kind"]);
      await call("assert_same", indexed.select(["1", "key"]), "indexed", 0, [1]);
      const changed = table
        .select(["count", "when", "price", "kind"])
        .assign(arrow.tableFromArrays({ count: [0.5, 1.5, 2.5], when: ["a", "b", "c"], price: [true, true, false] }))
        .assign((await valueOf("make", "polars series")).select(["value"]));
      expect((await call("describe", changed))[1]).toEqual({
        count: [0.5, 1.5, 2.5],
        when: ["a", "b", "c"],
        price: [true, true, false],
        kind: COLUMNS.kind,
        value: ["a", "b", "a"],
      });
    });

    test("a table that JavaScript built arrives as its annotation says, and otherwise as pandas'", async () => {
      const item = (type) => new arrow.Field("item", type, true);
      const words = arrow
        .vectorFromArray(["p"], new arrow.Utf8())
        .concat(arrow.vectorFromArray(["q"], new arrow.Utf8()));
      const part = (label) =>
        new arrow.Table({
          label: arrow.vectorFromArray(["skipped", label, null]),
          big: arrow.vectorFromArray([0n, 2n ** 60n + 1n, null]),
          flag: arrow.vectorFromArray([true, false, null]),
          view: arrow.vectorFromArray(["", LONG, label], new arrow.Utf8View()),
          views: arrow.vectorFromArray([["z"], [LONG], []], new arrow.List(item(new arrow.Utf8View()))),
          grown: arrow.makeVector({
            type: new arrow.Dictionary(new arrow.Utf8(), new arrow.Int32()),
            data: Int32Array.of(0, 1, 0),
            dictionary: words,
          }),
        });
      const table = part("a").concat(part("b")).slice(1, 5);
      const columns = {
        label: ["a", null, "skipped", "b"],
        big: [2n ** 60n + 1n, null, 0, 2n ** 60n + 1n],
        flag: [false, null, true, false],
        view: [LONG, "a", "", LONG],
        views: [[LONG], [], ["z"], [LONG]],
        grown: ["q", "p", "p", "q"],
      };
      expect(await call("describe", table)).toEqual(["pandas.DataFrame", columns]);
      expect(await call("as_polars", { tables: [table] })).toEqual(["polars.DataFrame", columns]);
      expect(await call("as_arrow", table)).toEqual(["pyarrow.Table", columns]);
      expect(await call("as_series", arrow.tableFromArrays({ x: [1, 2] }).batches[0])).toEqual([1, 2]);
      await expectRejection(call("as_series", table), "ERR_VALUE", /args\[0\].*one column, but this has 6/);
    });

    test("an annotation outranks what a table was", async () => {
      const [pandas, polars] = [await valueOf("make", "pandas"), await valueOf("make", "polars")];
      const results = [await call("as_pandas", polars), await call("as_polars", { tables: [pandas] })];
      expect(results.map(([name]) => name)).toEqual(["pandas.DataFrame", "polars.DataFrame"]);
      for (const [, { price, count }] of results) {
        expect([price[0].type, price[0].text, count[2]]).toEqual(["Decimal", "12.34", COLUMNS.count[2]]);
      }
    });

    test.each(["mixed", "complex", "period", "repeated", "objects", "runs"])(
      "a %s column fails by name",
      async (name) => {
        await expectRejection(valueOf("make", name), "ERR_VALUE", /its column 'odd'/);
        await expectRejection(w.py.value((await valueOf("nested", name)).tables[0]), "ERR_VALUE", /its column 'odd'/);
      },
    );

    test("a record's tables and images go back as they were, and one table is one object", async () => {
      const report = await valueOf("report");
      expect(report.again).toBe(report.table);
      expect(await call("classes_in", report)).toEqual(["polars", "polars", "PIL"]);
    });

    test("a table that is built wrongly is refused by its column's name", async () => {
      const unlike = arrow.tableFromArrays({ x: Int32Array.of(1) }).concat(arrow.tableFromArrays({ x: [0.5] }) as any);
      await expectRejection(call("describe", unlike), "ERR_VALUE", /"x" has chunks of both Int32 and Float64/);
      const stray = arrow.tableFromArrays({ x: ["a"] });
      stray.getChild("x")!.data[0].values[0] = 1_000_000;
      await expectRejection(call("describe", stray), "ERR_VALUE", /column 'x'/);
    });
  });

  describe.runIf(w.hasNumpy)("of Pillow", () => {
    test.each([
      ["L", "uint8", [[0, 7]]],
      ["1", "uint8", [[0, 255]]],
      [
        "P",
        "uint8",
        [
          [
            [4, 5, 6],
            [1, 2, 3],
          ],
        ],
      ],
      [
        "RGBA",
        "uint8",
        [
          [
            [0, 0, 0, 0],
            [1, 2, 3, 4],
          ],
        ],
      ],
      [
        "CMYK",
        "uint8",
        [
          [
            [255, 255, 255],
            [255, 0, 0],
          ],
        ],
      ],
      ["I;16B", "uint16", [[256, 65534]]],
      ["I", "int32", [[0, -9]]],
      ["F", "float32", [[0, 300.5]]],
    ])("the value of an image of mode %s is a tensor of %s", async (mode, dtype, pixels) => {
      using found = await valueOf("image", mode);
      expect([found.dtype, found.toArray()]).toEqual([dtype, pixels]);
    });

    test("a tensor becomes the image that an annotation asks for", async () => {
      using grid = tensor([1, 2, 3, 4, 5, 6], { shape: [2, 3], dtype: "uint8" });
      expect(await call("pixels", grid.transpose(0, 1))).toEqual(["L", [2, 3], [1, 4, 2, 5, 3, 6]]);
      expect(await call("pixels", grid.reshape([1, 2, 3]))).toEqual(["RGB", [2, 1], [1, 2, 3, 4, 5, 6]]);
      await expectRejection(call("pixels", grid.reshape([1, 1, 6])), "ERR_VALUE", /args\[0\].*uint8\[1, 1, 6\]/);
    });
  });
}
