import { inspect } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { PythonError } from "../../src/index.js";
import { failureOf } from "../process/support.js";
import type { Subject } from "./kind.js";

function chainOf(error) {
  return error ? [error, ...chainOf(error.cause)] : [];
}

export function errors(w: Subject) {
  let failing;
  beforeAll(async () => void (failing = await w.py.import("./failing.py")));

  test("an error has its exception's bases, nearest first, and its public attributes", async () => {
    const error = await failureOf(failing.refuse());
    expect(error.bases).toEqual(["KeyError", "LookupError", "Exception", "BaseException"]);
    expect(error.attributes).toEqual({
      args: ["key", 2],
      status: 404,
      slot: "in a slot",
      computed: 405,
      body: { why: ["a", null, 1.5, Buffer.from("x")], model: "<Model>" },
      loop: [1, "<list of length 2>"],
      huge: "<list of length 200000>",
      clashing: new Map<unknown, string>([
        [1, "a"],
        ["1", "b"],
      ]),
      notes: ["a note"],
    });
  });

  test("an error has the attributes that built-in exceptions keep in C", async () => {
    expect((await failureOf(failing.lack_file())).attributes).toMatchObject({
      strerror: "Not there",
      filename: "a.txt",
    });
    expect((await failureOf(w.py.call("sys:exit", [3]))).attributes.code).toBe(3);
    expect((await failureOf(w.py.call("ast:parse", ["\n("]))).attributes.lineno).toBe(2);
  });

  test("an error keeps nothing alive in Python", async () => {
    const { handles } = await w.py.stats();
    const kept = [await failureOf(failing.lack_attribute()), await failureOf(failing.refuse())];
    expect(kept[0].attributes).toMatchObject({ name: "absent", obj: "<Model>" });
    expect(await failing.count_alive()).toBe(0);
    expect((await w.py.stats()).handles).toBeLessThanOrEqual(handles);
  });

  test.each(["cause", "context"])("an exception's %s is the error's cause, and is printed once", async (how) => {
    const error = await failureOf(failing.chain(how));
    expect(error.cause).toBeInstanceOf(PythonError);
    expect(error.cause).toMatchObject({ type: "JSONDecodeError", attributes: { doc: "{", pos: 1 } });
    expect(error.cause.stack).toContain('json.loads("{")');
    expect(inspect(error).split("Expecting property name")).toHaveLength(2);
  });

  test("a suppressed context is no cause, and a chain ends at a cycle or a limit", async () => {
    expect(await failureOf(failing.chain("suppressed"))).not.toHaveProperty("cause");
    const cycle = chainOf(await failureOf(failing.long_chain(3, true)));
    expect(cycle.map((error) => error.attributes.args[0])).toEqual([0, 1, 2]);
    expect(chainOf(await failureOf(failing.long_chain(2000, false)))).toHaveLength(33);
  });

  test("a group's members are errors", async () => {
    const [first, inner] = (await failureOf(failing.group())).attributes.exceptions;
    expect([first.message, inner.attributes.exceptions[0].attributes.errno]).toEqual(["KeyError: 'a'", 2]);
  });

  test("what a callback threw ends the chain", async () => {
    const thrown = new Error("no");
    const error = await failureOf(failing.wrap(() => Promise.reject(thrown)));
    expect(error.type).toBe("RuntimeError");
    expect(error.cause).toBe(thrown);
  });
}
