// What `onLog` promises for every kind of worker that takes it.
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";

export const LOGS = fileURLToPath(new URL("logs.py", import.meta.url));

export function messagesOf(records) {
  return records.map(({ message }) => message);
}

/** `start` gives a worker, or a pool of one, with these options. */
export function logging(start: (options) => Promise<any>, { hasThreads = true } = {}) {
  const records: any[] = [];
  let py, lib, atImport;
  beforeAll(async () => {
    py = await start({ cwd: new URL(".", import.meta.url), onLog: (record) => void records.push(record) });
    lib = await py.import("./logs.py");
    atImport = messagesOf(records);
  });
  beforeEach(() => void (records.length = 0));
  afterAll(() => py.close());

  test("gets what a module logs at import", () => expect(atImport).toContain("imported"));

  test("gets a record's fields before the call's result", async () => {
    const before = Date.now();
    const line = await lib.say();
    expect(records).toEqual([
      {
        level: "INFO",
        levelNumber: 20,
        logger: "logs",
        message: "hello, 7",
        time: expect.toSatisfy((time) => time > before - 100 && time < Date.now() + 100),
        pid: py.pid ?? py.pids[0],
        thread: expect.any(String),
        file: expect.stringMatching(/logs\.py$/),
        line,
        extra: { user: { id: 1 } },
      },
    ]);
  });

  test("gets a warning's category, and an exception's traceback", async () => {
    await lib.warn("soon");
    await lib.fail();
    expect(records).toMatchObject([
      { level: "WARNING", logger: "py.warnings", message: "soon", category: "FutureWarning" },
      { level: "ERROR", message: "it failed", traceback: expect.stringMatching(/in fail\n[^]*ValueError/) },
    ]);
  });

  test("gets records whose parts cannot be printed or sent", async () => {
    await lib.awkward();
    expect(Object.entries(records[0].extra)).toEqual([
      ["object", "<Unprintable>"],
      ["cycle", ["<list of length 1>"]],
      ["big", 2n ** 70n],
      ["binary", "<bytes of length 65536>"],
      ["__proto__", 1],
    ]);
    expect(messagesOf(records)).toEqual([
      "extra",
      "lone \\ud800",
      expect.stringContaining("Unprintable"),
      expect.stringMatching(/^%d .*no number/),
    ]);
  });

  test("gets all of a flood, in order", async () => {
    await lib.flood(500, 10_000);
    expect(messagesOf(records).map((message) => Number.parseInt(message))).toEqual([...Array(500).keys()]);
  });

  test.runIf(hasThreads)("gets what a thread logs between calls", async () => {
    await lib.from_thread();
    await expect.poll(() => messagesOf(records), { timeout: 10_000 }).toEqual(["between calls"]);
  });

  test("gets all that exit handlers log, before close resolves", async () => {
    await lib.at_exit(1500);
    await py.close();
    expect(records.filter(({ logger }) => logger === "logs")).toHaveLength(1500);
  });
}
