import { availableParallelism } from "node:os";
import { expect, onTestFinished, test, vi } from "vitest";
import { kwargs, pool, scope } from "../../src/index.js";
import { EncodedCall } from "../../src/pool/encoded-call.js";
import { expectRejection } from "../bridge/support.js";
import { features } from "../features.js";
import { eventually, failureOf, gate, host, isRunning, MiB, python } from "../process/support.js";
import { JOBS, start } from "./support.js";

test("recovers from a crash with one call running and three queued", async () => {
  let setups = 0;
  const setup = (py) => py.call(`${JOBS}:load`, [new Float32Array([++setups])]);
  const { workers, jobs } = await scope(() => start({ size: 1, setup }));
  const box = await jobs.Box();
  const { path, open } = gate();
  const running = failureOf(jobs.crash(path));
  const pinned = failureOf(box.pid());
  const queued = [jobs.total(), jobs.echo(1), jobs.echo(2)];
  open();
  expect(await running).toMatchObject({ signal: "SIGKILL", stderr: expect.stringContaining("last words") });
  expect(await pinned).toMatchObject({ code: "ERR_WORKER_EXITED" });
  expect(await Promise.all(queued)).toEqual([2, 1, 2]);
  await expectRejection(box.pid(), "ERR_WORKER_EXITED");
  expect(await workers.stats()).toMatchObject({ restarts: 1, recycles: 0 });
});

test("retries where asked, with the arguments as they were", async () => {
  const { jobs } = await start({ size: 1 });
  const x = new Float32Array([1]);
  expect(await jobs.bump_and_crash_once(x, gate().path, kwargs({}, { retries: 1 }))).toEqual([2]);
});

test("gives another worker a call that was sent to a dead one", async () => {
  const { workers, jobs } = await start({ size: 1 });
  // With keywords, a call takes the worker's general path, which has a part in noting that it has started.
  const first = await jobs.wait(kwargs({ gate: "/" }));
  process.kill(first, "SIGKILL");
  const second = await jobs.pid();
  expect([second]).toEqual(workers.pids);
  const { path, open } = gate();
  open();
  await expectRejection(jobs.crash(kwargs({ gate: path })), "ERR_WORKER_EXITED");
});

test.each([
  ["positional", (path) => [path]],
  ["keyword", (path) => [kwargs({ gate: path })]],
])("moves the calls that a dead worker had behind a %s one", async (_, argsFor) => {
  const { jobs } = await start({ size: 1, concurrency: 3 });
  await jobs.pid();
  const { path, open } = gate();
  const calls = [failureOf(jobs.crash(...argsFor(path))), jobs.echo(1), jobs.echo(2)];
  open();
  expect(await Promise.all(calls)).toMatchObject([{ signal: "SIGKILL" }, 1, 2]);
});

test("does not run again an async call, or a callback's call, that a dead worker had started", async () => {
  const { workers, jobs } = await start({ size: 1, concurrency: 3 });
  await jobs.pid();
  const [entered, marker] = [gate(), gate()];
  const waiting = failureOf(workers.call("asyncio:sleep", [30]));
  let inner;
  const outer = failureOf(jobs.apply(() => (inner = jobs.bump_and_crash_once(new Float32Array(1), marker.path))));
  const behind = jobs.wait(entered.path, "moved");
  const crash = { exitCode: 3 };
  expect([await waiting, await outer, await failureOf(inner)]).toMatchObject([crash, crash, crash]);
  entered.open();
  expect(await behind).toBe("moved");
});

test("gives up on replacements whose set-up throws, whatever it throws", async () => {
  let setups = 0;
  const thrown = Object.create(null);
  const setup = () => ++setups > 1 && Promise.reject(thrown);
  const { workers } = await start({ size: 1, setup, maxRestarts: 1 });
  await failureOf(workers.call("os:_exit", [1]));
  expect(await failureOf(workers.call("os:getpid"))).toMatchObject({ code: "ERR_CRASH_LOOP", cause: thrown });
});

test("obeys timeouts while a replacement's set-up hangs", async () => {
  const pids: number[] = [];
  const setup = (py) => pids.push(py.pid) > 1 && new Promise(() => {});
  const { workers } = await start({ size: 1, setup });
  await failureOf(workers.call("os:_exit", [1]));
  await eventually(() => expect(pids).toHaveLength(2));
  await expectRejection(workers.call("os:getpid", [], { timeout: 5 }), "ERR_TIMEOUT");
  await Promise.all([expectRejection(workers.call("os:getpid"), "ERR_WORKER_CLOSED"), workers.close({ timeout: 5 })]);
  expect(pids.map(isRunning)).toEqual([false, false]);
});

test("goes on with the queue when a call cannot be sent after its module's import", async () => {
  const { workers, jobs } = await start({ size: 1 });
  // For real, this takes a message of over 1 GiB, or shared memory that is full.
  const toMessage = vi.spyOn(EncodedCall.prototype, "toMessage").mockImplementationOnce(() => {
    throw new Error("no room");
  });
  onTestFinished(() => toMessage.mockRestore());
  const calls = [failureOf(jobs.pid()), workers.call("os:getpid")];
  expect(await Promise.all(calls)).toMatchObject([{ message: "no room" }, ...workers.pids]);
});

test("gives up on a crash loop, and settles every call", async () => {
  let setups = 0;
  const setup = (py) => ++setups > 1 && py.call("os:_exit", [9]);
  const { workers } = await start({ size: 1, setup, maxRestarts: 2, restartDelay: 10 });
  const calls = [workers.call("os:_exit", [1]), workers.call("os:getpid")].map(failureOf);
  expect(await Promise.all(calls)).toMatchObject([{ exitCode: 1 }, { code: "ERR_CRASH_LOOP", cause: { exitCode: 9 } }]);
  expect(setups).toBe(3);
  await expectRejection(workers.call("os:getpid"), "ERR_CRASH_LOOP", /code 9/);
});

test("rejects with the error of a first set-up, and leaves no worker", async () => {
  const pids: number[] = [];
  const setup = (py) => (pids.push(py.pid) === 2 ? py.call("math:sqrt", [-1]) : new Promise(() => {}));
  await expectRejection(pool({ python, size: 2, setup }), "ERR_PYTHON");
  expect(pids.map(isRunning)).toEqual([false, false]);
});

test("recycles after maxCalls, but not under a live handle", async () => {
  const { workers, jobs } = await start({ size: 1, maxCalls: 2, overlap: false });
  const [a, b, c] = await Promise.all([jobs.pid(), jobs.pid(), jobs.pid()]);
  expect([a === b, b === c]).toEqual([true, false]);
  const box = await jobs.Box();
  expect([await box.pid(), await jobs.pid()]).toEqual([c, c]);
  workers.release(box);
  expect(await jobs.pid()).not.toBe(c);
  expect(await workers.stats()).toMatchObject({ restarts: 0, recycles: 2 });
});

test.skipIf(features.memoryAccounting)("refuses maxMemory on a system where it cannot be enforced", async () => {
  await expect(start({ size: 1, maxMemory: 150 * MiB })).rejects.toMatchObject({ code: "ERR_UNSUPPORTED" });
});

test.runIf(features.memoryAccounting)("recycles past maxMemory", async () => {
  const { jobs } = await start({ size: 1, maxMemory: 150 * MiB, overlap: false });
  const [a, b, c] = await Promise.all([jobs.grow(1), jobs.grow(160 * MiB), jobs.pid()]);
  expect([a === b, b === c]).toEqual([true, false]);
});

test("overlaps async calls, shares out the cores, and drains on close", async () => {
  const env = { OMP_NUM_THREADS: "", MKL_NUM_THREADS: "" };
  const { workers, jobs } = await start({ size: 1, concurrency: 2, env });
  expect(new Set(await Promise.all([jobs.meet(), jobs.meet()]))).toEqual(new Set([0, 1]));
  expect(await workers.call("os:getenv", ["MKL_NUM_THREADS"])).toBe(String(availableParallelism()));
  const { path, open } = gate();
  const calls = [jobs.wait(path), jobs.echo(1), jobs.apply(() => jobs.echo(2))];
  const closed = workers.close();
  await expectRejection(jobs.pid(), "ERR_WORKER_CLOSED");
  open();
  await closed;
  const [pid, ...rest] = await Promise.all(calls);
  expect([isRunning(pid), ...rest]).toEqual([false, 1, 2]);
});

test("rejects what is left when the timeout of close passes", async () => {
  const { workers, jobs } = await start({ size: 1 });
  const calls = [jobs.wait(gate().path), jobs.pid()].map((call) => expectRejection(call, "ERR_WORKER_CLOSED"));
  await Promise.all([workers.close({ timeout: 10 }), ...calls]);
});

test("keeps Node alive through a restart, and not when idle", async () => {
  const { child } = host(`
    const workers = await T.pool({ size: 1 });
    workers.call("os:_exit", [1]).catch(() => {});
    workers.call("os:_exit", [1]).catch(() => {});
    console.log(await workers.call("os:getpid"));`);
  const { exitCode, stdout } = await child;
  expect([exitCode, Number(stdout) > 0]).toEqual([0, true]);
  await eventually(() => expect(isRunning(Number(stdout))).toBe(false));
});
