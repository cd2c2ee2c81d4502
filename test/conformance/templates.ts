import { beforeAll, expect, test } from "vitest";
import { tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { expectError } from "../support.js";
import type { Subject } from "./kind.js";

export function templates(w: Subject) {
  let lib;
  beforeAll(async () => {
    lib = await w.py.import("./operations.py");
  });

  test("values, handles, members and functions are interpolated as themselves", async () => {
    using box = await lib.Box();
    await w.py.setattr(box, "size", 3);
    expect(await w.py.eval`${box}.size * ${box.size} + ${(n) => n + 1}(${[4]}[0])`).toBe(14);
    expect(await w.py.eval`${-2} ** 2, ${5}.bit_length()`).toEqual([4, 3]);
    for (const text of ["a.b", "os:getcwd", "'); raise SystemExit #", "${0}", "\n"]) {
      expect(await w.py.eval`${text}`).toBe(text);
    }
    expect(await w.py.eval`f"{${1.5}:{${5}}}|{${"a"}!r}"`).toBe("  1.5|'a'");
    expect(await w.py.eval`(lambda _z0_, _y0_: [_z0_, _y0_, ${3}, "_x0_"])(1, 2)`).toEqual([1, 2, 3, "_x0_"]);
  });

  test("a value where Python would read text is refused, and nothing runs", async () => {
    const { py } = w;
    const v = "v";
    const attempts = [
      py.eval`"${v}"`,
      py.eval`'a ${v} b'.upper()`,
      py.eval`f"a ${v}"`,
      py.eval`f"{${v}=}"`,
      py.eval`f"{1:${v}}"`,
      py.eval`b"${v}"`,
      py.eval`1 / 0 # ${v}`,
      py.eval`# ${v}`,
      py.eval`name${v}`,
      py.eval`${v}name`,
      py.eval`1${v}`,
      py.eval`${v}${v}`,
      py.eval`"a".${v}`,
      py.eval`dict(${v}=1)`,
      py.eval`import ${v}`,
      py.eval`lambda ${v}: 1`,
    ];
    await Promise.all(attempts.map((each) => expectRejection(each, "ERR_INVALID_ARGUMENT", "never becomes source")));
    await expectRejection(py.eval`${1} += 1`, "ERR_INVALID_ARGUMENT", "cannot be assigned");
    await expectRejection(py.eval`1.${5}`, "ERR_PYTHON", "SyntaxError");
    await expectRejection(py.eval``, "ERR_INVALID_ARGUMENT", "no code");
    await expectRejection(py.eval`yield 1`, "ERR_INVALID_ARGUMENT", "yield");
  });

  test("source text that is no template literal is refused", async () => {
    const forged = [["1"], { raw: ["1"] }, Object.freeze(Object.assign(["1"], { raw: Object.freeze(["1"]) }))];
    for (const source of ["1", undefined, ...forged]) {
      await expectRejection(w.py.eval(source), "ERR_INVALID_ARGUMENT", "builtins:eval");
    }
    await expectRejection(w.py.eval({ timeout: 60_000 })("1"), "ERR_INVALID_ARGUMENT", "tag of a template");
  });

  test("backslashes are Python's", async () => {
    expect(await w.py.eval`"a\tb", r"\d\n", "\N{BULLET}"`).toEqual(["a\tb", String.raw`\d\n`, "•"]);
  });

  test("lambdas and comprehensions see the values, also after the template has returned", async () => {
    expect(await w.py.eval`[n * ${10} for n in ${[1, 2]} if n < ${9}]`).toEqual([10, 20]);
    const adder = (n) => w.py.eval`lambda x: x + ${n}`;
    using one = await adder(1);
    using two = await adder(2);
    expect([await one(10), await two(10)]).toEqual([11, 12]);
  });

  test("an expression may run over indented lines", async () => {
    const { py } = w;
    const results = await Promise.all([
      py.eval`
        ${" a "}
          .strip()  # Both ends.
          .upper()
      `,
      py.eval`${1} +
        ${2}`,
      py.eval`
        ${5}
        - ${2}
      `,
      py.eval`
        abs(${1})
        + abs(${2})
      `,
      py.eval` ${1}, `,
    ]);
    expect(results).toEqual(["A", 3, 3, 3, [1]]);
    const unclear = py.eval`
      abs(${5})
      -abs(${2})
    `;
    await expectRejection(unclear, "ERR_INVALID_ARGUMENT", "parentheses");
  });

  test("statements run in order, and a last expression gives the result", async () => {
    const { py } = w;
    const results = await Promise.all([
      py.eval`
        import math
        total = 0
        for n in ${[9, 16]}:
            total += math.sqrt(n)
        total
      `,
      py.eval`import math
        math.floor(${2.5})`,
      py.eval`
        abs(1)
        [n for n in ${[1]}]
      `,
      py.eval`
        text = """a
        b"""
        text
      `,
      py.eval`n = ${1}`,
    ]);
    expect(results).toEqual([7, 2, [1], "a\n        b", null]);
  });

  test("an assignment reaches a handle, and is refused where it would change only a copy", async () => {
    using list = await w.py.eval({ result: "handle" })`[1, 2]`;
    await w.py.eval`${list}[0] = ${5}; del ${list}[1]`;
    expect(await w.py.value(list)).toEqual([5]);
    using x = tensor([1, 2]);
    const refused = [
      w.py.eval`${[1]}[0] = 2`,
      w.py.eval`${{ a: [1] }}["a"][0] += 2`,
      w.py.eval`${x}.requires_grad = True`,
    ];
    await Promise.all(refused.map((each) => expectRejection(each, "ERR_INVALID_ARGUMENT", "temporary")));
    if (w.isPool) await expectRejection(w.py.eval`${lib}.answer = 1`, "ERR_UNSUPPORTED", "setup");
    if (w.sharesMemory) await w.py.eval`${x}[0] = 7`;
    else await expectRejection(w.py.eval`${x}[0] = 7`, "ERR_INVALID_ARGUMENT", "temporary");
    expect(x.toArray()).toEqual([w.sharesMemory ? 7 : 1, 2]);
  });

  test("a template may await", async () => {
    expect(await w.py.eval`await ${lib.later}(1) + sum([await ${lib.later}(n) for n in (2, 3)])`).toBe(6);
  });

  test("a template reads the worker's variables, adds none and keeps no value", async () => {
    await w.py.call("builtins:exec", ["template_base = 40"]);
    const names = () => w.py.call("builtins:eval", ["list(globals())"]);
    const before = await names();
    const box = await lib.watched();
    expect(await w.py.eval`import json; kept = ${box}; (n := 2) + template_base`).toBe(42);
    await expectRejection(w.py.eval`${box}.absent`, "ERR_PYTHON");
    w.py.release(box);
    expect(await lib.is_watched_alive()).toBe(false);
    expect(await names()).toEqual(before);
    await w.py.eval`global template_base; del template_base`;
    expect(await names()).not.toContain("template_base");
  });

  test("options give a tag that uses them", async () => {
    await expectRejection(w.py.eval({ timeout: 20 })`while True: pass`, "ERR_TIMEOUT");
    await expect(w.py.eval({ signal: AbortSignal.abort("stop") })`1`).rejects.toBe("stop");
    expectError(() => w.py.eval({ timeOut: 1 }), "ERR_INVALID_ARGUMENT");
  });

  test("a traceback shows the template's line, and none of its values", async () => {
    const failing = w.py.eval`
      n = len(${"secret"})
      n / ${0}
    `;
    const { traceback } = await expectRejection(failing, "ERR_PYTHON", "ZeroDivisionError");
    expect(traceback).toMatch(/line 3, in template\n +n \/ \$\{1\}\n/);
    expect(traceback).not.toContain("secret");
    const invalid = await expectRejection(w.py.eval` ${1} +* 2`, "ERR_PYTHON", /SyntaxError.*line 1/);
    expect(invalid.traceback).toContain("${0} +* 2");
    expect(invalid.traceback).not.toContain("ast.py");
  });
}
