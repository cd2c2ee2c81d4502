import { beforeAll, expect, test } from "vitest";
import { kwargs } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { expectError } from "../support.js";
import type { Subject } from "./kind.js";

export function keywords(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./operations.py");
  });

  test("a Python mapping is spread with its own values, which no annotation converts", async () => {
    using encoding = await lib.encoding();
    const described = "{'scale': 1, 'ids': (1, 2.0), 'box': Box({})}";
    expect(await lib.describe(kwargs(encoding))).toBe(described);
    expect(await lib.describe(kwargs(encoding.data, { timeout: 60_000 }))).toBe(described);
    expect(await w.py.call(lib.describe, [], { kwargs: encoding })).toBe(described);
    expect(await lib.holds_same(encoding, kwargs(encoding))).toBe(true);
  });

  test("of several mappings the later wins, except with undefined", async () => {
    using own = await w.py.eval({ result: "handle" })`{"a": 1, "b": 1}`;
    const mixed = [{ a: 0, z: 0 }, own, new Map([["b", 2]]), { a: undefined, scale: 3 }];
    expect(await lib.describe(kwargs(mixed))).toBe("{'scale': 3.0, 'a': 1, 'z': 0, 'b': 2}");
    expect(await w.py.call(lib.describe, [kwargs(own)], { kwargs: { a: 2 } })).toBe("{'scale': 0, 'a': 2, 'b': 1}");
    expect(await w.py.call(lib.describe, [kwargs({ a: 2 })], { kwargs: own })).toBe("{'scale': 0, 'a': 1, 'b': 1}");
    expect(await w.py.eval`list(${own}.items())`).toEqual([
      ["a", 1],
      ["b", 1],
    ]);
  });

  test("an object that Python returned is spread as it was", async () => {
    const returned = await w.py.eval`import http; {"b": 2.0, "1": http.HTTPStatus.OK}`;
    const described = "{'scale': 0, 'b': 2.0, '1': <HTTPStatus.OK: 200>}";
    expect(await lib.describe(kwargs(returned))).toBe(described);
    expect(await w.py.call(lib.describe, [], { kwargs: returned })).toBe(described);
  });

  test("kwargs takes the values that an object has at that moment", async () => {
    const values = { a: 1 };
    const made = kwargs(values);
    values.a = 2;
    expect(await lib.describe(made)).toBe("{'scale': 0, 'a': 1}");
  });

  test("a literal gives what a Map of its entries gives", async () => {
    const literal = { b: [1], gone: undefined, ["__proto__"]: 2, "": 3, [Symbol()]: 4, 7: null, scale: 5 };
    const expected = await lib.describe(kwargs(new Map(Object.entries(literal))));
    expect(expected).toBe("{'scale': 5.0, '7': None, 'b': [1], '__proto__': 2, '': 3}");
    expect(await lib.describe(kwargs(literal))).toBe(expected);
    expect(await w.py.call(lib.describe, [], { kwargs: literal })).toBe(expected);
  });

  test("what is no mapping of names is refused", async () => {
    using pairs = await w.py.eval({ result: "handle" })`[("a", 1)]`;
    using numbered = await w.py.eval({ result: "handle" })`{1: 2}`;
    await expectRejection(lib.describe(kwargs(pairs)), "ERR_INVALID_ARGUMENT", "a mapping, but got a Python list");
    await expectRejection(lib.describe(kwargs(numbered)), "ERR_PYTHON", "keywords must be strings");
    for (const mistake of [new Map([[1, 2]]), [[]], [1], Promise.resolve({}), () => {}, null]) {
      expectError(() => kwargs(mistake), "ERR_INVALID_ARGUMENT");
    }
    w.py.release(numbered);
    await expectRejection(lib.describe(kwargs(numbered)), "ERR_DISPOSED", "kwargs");
  });
}
