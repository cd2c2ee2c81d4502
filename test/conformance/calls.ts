import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { kwargs, PythonError } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { fixtures, type Subject } from "./kind.js";

export function calls(w: Subject) {
  test("every form of target reaches its function", async () => {
    const url = new URL("subjects.py", fixtures);
    expect(await w.py.call("os.path:basename", ["a/b"])).toBe("b");
    expect(await w.py.call("builtins:str.upper", ["a"])).toBe("A");
    for (const target of ["./subjects.py:echo", "subjects.py:echo", "subjects:echo", `${fileURLToPath(url)}:echo`]) {
      expect(await w.py.call(target, [1])).toBe(1);
    }
    expect(await w.py.call(w.lib.echo, [2])).toBe(2);
    expect(await w.py.call(await w.lib.echo, [3])).toBe(3);
    for (const name of [url, url.href, "./subjects.py", "subjects"]) {
      expect(await w.py.call("operator:is_", [await w.py.import(name), w.lib])).toBe(true);
    }
  });

  test("a file in a package has its relative imports, and two files of one name stay apart", async () => {
    expect(await w.py.call("./pkg/inner.py:where")).toEqual(["pkg.inner", "sibling"]);
    expect(await w.py.call("./other/subjects.py:echo", [1])).toBe("other");
    expect(await w.py.call("./subjects.py:echo", [1])).toBe(1);
  });

  test("files in two folders each get their own helpers and packages, also when they import them later", async () => {
    const folders = ["first", "second"];
    for (const folder of folders) await w.py.import(`./siblings/${folder}/model.py`);
    // In reverse, so that the later folder is the first to ask for the names that are imported inside the function.
    for (const folder of folders.toReversed()) {
      expect(await w.py.call(`./siblings/${folder}/model.py:folders`)).toEqual(Array(5).fill(folder));
      expect(await w.py.call(`./siblings/${folder}/package/inner.py:folders`)).toEqual([folder]);
    }
  });

  test("keyword arguments come from the options, from kwargs(), or from both", async () => {
    expect(await w.py.call(w.lib.show, [1], { kwargs: { a: 2 } })).toBe("((1,), {'a': 2})");
    expect(await w.py.call(w.lib.show, [kwargs({ a: 1, b: 1 })], { kwargs: { b: 2 } })).toBe("((), {'a': 1, 'b': 2})");
    const kept = await w.py.call(w.lib.echo, [[1], kwargs({}, { result: "handle" })], { result: undefined });
    expect(String(kept)).toBe("[Python list]");
  });

  test(`${Math.min(w.maxQueue, 20_000)} calls to a slow worker are queued in order, and none is dropped`, async () => {
    await w.lib.take_log();
    const order = Array.from({ length: Math.min(w.maxQueue + 100, 20_000) }, (_, i) => i);
    const slow = w.py.call("time:sleep", [0.1]);
    const outcomes = await Promise.all(order.map((i) => w.lib.record(i).catch((error) => error.code)));
    await slow;
    // A pool's worker has 4 calls at once, one of which sleeps.
    const taken = order.slice(0, w.maxQueue + 3);
    expect(outcomes).toEqual(order.map((i) => taken[i] ?? "ERR_QUEUE_FULL"));
    expect(await w.lib.take_log()).toEqual(taken);
  });

  test("a Python traceback is joined to the JavaScript stack", async () => {
    async function userFunction() {
      await w.lib.fail();
    }
    const error = await expectRejection(userFunction(), "ERR_PYTHON", "ValueError: outer");
    expect(error).toBeInstanceOf(PythonError);
    expect(error.type).toBe("ValueError");
    expect(error.stack).toMatch(/in inner[^]*KeyError: 'deep'[^]*in fail[^]*at (async )?userFunction/);
    expect(error.traceback).not.toContain("_bridge");
  });

  test("the stack of a refused argument names the function that passed it", async () => {
    async function userFunction() {
      await w.py.call("builtins:len", [Promise.resolve()]);
    }
    expect((await expectRejection(userFunction(), "ERR_VALUE")).stack).toMatch(/at (async )?userFunction/);
  });

  test.each([
    ["SystemExit(3)", "SystemExit"],
    ["KeyboardInterrupt()", "KeyboardInterrupt"],
    ["StopIteration()", "StopIteration"],
    ["Unprintable()", "Unprintable"],
    ["ValueError('\\ud800')", "ValueError"],
    ["ModuleNotFoundError('odd', name=object())", "ModuleNotFoundError"],
    ["ExceptionGroup('two', [ValueError(), KeyError()])", "ExceptionGroup"],
  ])("raising %s fails the call and spares the worker", async (source, type) => {
    expect(await expectRejection(w.lib.throw(source), "ERR_PYTHON")).toMatchObject({ type });
    expect(await w.lib.echo(1)).toBe(1);
  });

  test("a missing module gives the command that installs it", async () => {
    await expectRejection(w.py.call("cv2.dnn:readNet"), "ERR_PYTHON", /No module named 'cv2'.*install.*opencv-python/);
    const error = await expectRejection(w.py.import("os.nothing"), "ERR_PYTHON", "No module named");
    expect(error.message).not.toContain("install");
    await expectRejection(w.py.import("./absent.py"), "ERR_PYTHON", /No such Python file.*absent\.py/);
  });

  test("a bad argument rejects with what was expected", async () => {
    const attempts = [
      w.py.call("math.sqrt"),
      w.py.call("math:"),
      w.py.call(() => {}),
      w.py.call("math:sqrt", 4),
      w.py.call("math:sqrt", [4], null),
      w.py.call("math:sqrt", [4], { timeOut: 1 }),
      w.py.call("math:sqrt", [4], { timeout: -1 }),
      w.py.call("math:sqrt", [4], { signal: new EventTarget() }),
      w.py.call("math:sqrt", [4], { arrays: "cupy" }),
      w.py.call("math:sqrt", [4], { result: "arrays" }),
      w.py.call("math:sqrt", [4], { kwargs: new Set() }),
      w.py.import(""),
      w.py.import(new URL("data:text/plain,a")),
      w.py.import("math", { result: "value" }),
      w.py.value(1, { result: "handle" }),
      w.py.getattr(1, "real", { kwargs: {} }),
    ];
    await Promise.all(attempts.map((attempt) => expectRejection(attempt, "ERR_INVALID_ARGUMENT", "Expected")));
    expect(() => kwargs([1])).toThrow("plain object");
    await expectRejection(w.lib.echo(), "ERR_PYTHON", "missing 1 required");
  });

  test("async def calls overlap, and ordinary calls run between them", async () => {
    const barrier = await w.py.call("asyncio:Barrier", [3]);
    const waiting = [w.lib.meet(barrier), w.lib.meet(barrier)];
    expect(await w.lib.own_loop()).toBe(5);
    expect(new Set(await Promise.all([...waiting, w.lib.meet(barrier)]))).toEqual(new Set([0, 1, 2]));
    const error = await expectRejection(w.lib.fail_async(), "ERR_PYTHON", "later");
    expect(error.traceback).toContain("in fail_async");
  });

  test(`exec and eval share ${w.usesMainGlobals ? "the program's globals" : "a namespace of their own"}`, async () => {
    const builtins = await w.py.import("builtins");
    const names = () => w.py.call("builtins:eval", ["[n for n in globals() if n[0] != '_']"]);
    const before = w.usesMainGlobals ? await names() : [];
    await w.py.call("builtins:exec", [
      "import math\nprotocol = session = 3\ndef root(): return math.sqrt(protocol * 3)",
    ]);
    expect(await builtins.eval("root()", kwargs({}, { timeout: 60_000 }))).toBe(3);
    expect(await names()).toEqual([...before, "math", "protocol", "session", "root"]);
    expect(await builtins.eval("protocol", { protocol: 4 })).toBe(4);
    expect(await builtins.hasattr(await w.py.import("__main__"), "root")).toBe(w.usesMainGlobals);
  });

  test(w.isPool ? "a pool has no variables, and refuses to change a module" : "variables can be set", async () => {
    if (w.isPool) {
      expect([w.py.get, w.py.set, w.py.tensors]).toEqual([undefined, undefined, undefined]);
      await expectRejection(w.py.setattr(w.lib, "answer", 1), "ERR_UNSUPPORTED");
      return;
    }
    await w.py.set("answer", 42);
    await w.py.setattr(w.lib, "answer", 1);
    expect([await w.py.get("answer"), await w.py.call("builtins:eval", ["answer"]), await w.lib.answer]).toEqual([
      42, 42, 1,
    ]);
  });

  test("a whole number is a float where the annotation says so", async () => {
    expect(await w.lib.typed(1, 2)).toBe("(1.0, 2)");
  });
}
