// What test/conformance/blocks.ts cannot show: real libraries, several workers or clients, and endings.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join as joinPaths } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { kwargs, spawn } from "../../src/index.js";
import { join, signalled, startServer } from "../connect/support.js";
import { start } from "../pool/support.js";
import { failureOf } from "../process/support.js";
import { python } from "../support.js";
import { expectRejection } from "./support.js";

const MANAGERS = fileURLToPath(new URL("../conformance/fixtures/managers.py", import.meta.url));

test("PyTorch's modes hold in a block and nowhere else", { tags: ["slow"] }, async () => {
  await using py = await spawn({ python });
  const torch = await py.import("torch");
  using steps = await py.eval`(${torch}.is_grad_enabled() for _ in range(9))`;
  const inside = py.with(torch.no_grad(), async () => [await torch.is_grad_enabled(), await steps.__next__()]);
  expect(await Promise.all([inside, torch.is_grad_enabled()])).toEqual([[false, false], true]);
  expect(await steps.__next__()).toBe(true);
  await failureOf(py.with(torch.inference_mode(), () => new Promise(() => {}), { timeout: 100 }));
  expect(await torch.is_inference_mode_enabled()).toBe(false);
});

test("an error has pydantic's errors, and small arrays but no large one", { tags: ["slow"] }, async () => {
  await using py = await spawn({ python });
  const invalid = await failureOf(py.eval`__import__("pydantic").TypeAdapter(list[int]).validate_python([1, "a"])`);
  expect(invalid.attributes.errors).toMatchObject([{ type: "int_parsing", loc: [1], input: "a" }]);
  const np = await py.import("numpy");
  const error = await failureOf(py.eval`raise ValueError(${np}.ones(2), ${np}.ones((2000, 3)), ${np}.float32(0.5))`);
  expect(error.attributes.args).toEqual([[1, 1], "<ndarray of shape [2000, 3]>", 0.5]);
  const exited = await failureOf(py.call("subprocess:check_output", ["echo a; exit 3"], { kwargs: { shell: true } }));
  expect(exited.attributes).toMatchObject({ returncode: 3, stdout: Buffer.from("a\n") });
});

test("a transaction commits, and rolls back on Python's error or JavaScript's", async () => {
  await using py = await spawn({ python });
  using db = await py.call("sqlite3:connect", [":memory:"]);
  await db.execute("create table t (n unique)");
  const insert = (n) => db.execute("insert into t values (?)", [n]);
  await py.with(db, () => insert(1));
  const error = await failureOf(py.with(db, () => insert(2).then(() => insert(1))));
  expect(error.bases).toContain("DatabaseError");
  await failureOf(py.with(db, () => insert(3).then(() => Promise.reject(new Error("no")))));
  expect(await (await db.execute("select n from t")).fetchall()).toEqual([[1]]);
});

test.each(["plain", "awaiting"])("closing the worker leaves a manager that is %s", async (kind) => {
  const folder = mkdtempSync(joinPaths(tmpdir(), "tensorspan-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = joinPaths(folder, "log");
  const py = await spawn({ python });
  const lib = await py.import(MANAGERS);
  await py.eval`__import__("atexit").register(lambda log: open(${file}, "w").write(log[0]), ${lib}.log) and None`;
  const [started, hasStarted] = signalled();
  const ended = failureOf(py.with(lib[kind]("a"), () => new Promise(started)));
  await hasStarted;
  await py.close();
  expect([(await ended).code, readFileSync(file, "utf8")]).toEqual(["ERR_WORKER_CLOSED", "a saw Shutdown"]);
});

test.each(["plain", "awaiting"])("a server's other client sees nothing of a manager that is %s", async (kind) => {
  const server = await startServer();
  const [first, second] = await Promise.all([join(server), join(server)]);
  const [mine, theirs] = [await first.py.import(MANAGERS), await second.py.import(MANAGERS)];
  const [started, hasStarted] = signalled();
  const block = () => mine.state_async(0.05).then(() => new Promise(started));
  const ended = failureOf(first.py.with(mine[kind]("a"), block));
  await hasStarted;
  const state = theirs.state();
  await first.py.close();
  expect([await state, await theirs.take_log()]).toEqual([[], ["a saw Cancelled"]]);
  await ended;
});

test("a pool runs a block's calls in its manager's worker, or not at all", { tags: ["slow"] }, async () => {
  const { workers } = await start({ size: 2 });
  const lib = await workers.import(MANAGERS);
  const states = () => Promise.all(Array.from({ length: 4 }, () => lib.state()));
  const [a, b] = await Promise.all(["a", "b"].map((name) => workers.with(lib.plain(name), states)));
  expect([a.flat().join(""), b.flat().join("")]).toEqual(["aaaa", "bbbb"]);

  const [here, there] = await Promise.all([lib.Itself(), lib.Itself()]);
  await workers.setattr(there, "seen", 7);
  await workers.with(here, async () => {
    await expectRejection(there.__enter__(), "ERR_UNSUPPORTED", "another worker");
    expect(await there.seen).toBe(7);
  });
  const beside = workers.eval`(${there}, ${lib}.plain("c"))[1]`;
  expect(await workers.with(beside, () => workers.eval`(${there}, ${lib}.state())[1]`)).toEqual(["c"]);

  const failures: any[] = [];
  const [finish, finished] = signalled();
  const crash = async () => {
    failures.push(await failureOf(workers.call("os:_exit", [1], { retries: 3 })));
    failures.push(await failureOf(lib.state(kwargs({}, { retries: 3 }))));
    finish();
  };
  failures.push(await failureOf(workers.with(lib.plain("d"), crash)));
  await finished;
  expect(failures.map(({ code }) => code)).toEqual(Array(3).fill("ERR_WORKER_EXITED"));
});
