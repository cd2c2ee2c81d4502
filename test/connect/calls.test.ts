import { closeSync, openSync } from "node:fs";
import { execa } from "execa";
import { expect, test } from "vitest";
import { connect, PythonError, stats, tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { eventually, failureOf, gate, temporaryFolder } from "../process/support.js";
import { join, signalled, useServer } from "./support.js";

const server = useServer();

test("reaches the script's own functions and variables, and leaves its process as it was", async () => {
  const { py, main } = await join(server);
  expect(py.pid).toBe(server.child.pid);
  expect(await py.call("__main__:process_state")).toEqual(await main.state_before);
  await py.set("answer", 42);
  expect(await main.answer).toBe(42);
});

test("shares tensors both ways, and between clients, with no copy", async () => {
  const [a, b] = await Promise.all([join(server), join(server)]);
  const copies = async () => stats().copies + (await a.py.stats()).copies;
  using ours = tensor([1, 2, 3]);
  const before = await copies();
  await a.py.setitem(a.main.kept, "ours", ours);
  using again = await b.py.getitem(b.main.kept, "ours");
  again.data[0] = 7;
  expect(ours.toArray()).toEqual([7, 2, 3]);
  using theirs = await a.main.filled(5, 4);
  await b.py.setitem(b.main.kept, "theirs", theirs);
  theirs.data[3] = 9;
  expect(await a.main.extremes("theirs")).toEqual([5, 9]);
  expect(await copies()).toBe(before);
});

test("copies a large fresh result once, and keeps nothing of it", async () => {
  const { py, main } = await join(server);
  const [{ copies }, blocks] = [await py.stats(), await main.live_blocks()];
  const size = 1 << 23;
  const result = await py.call("numpy:arange", [size]);
  expect([result.data[1], result.data[size - 1]]).toEqual([1n, BigInt(size - 1)]);
  expect((await py.stats()).copies).toBe(copies + 1);
  result.dispose();
  await eventually(async () => expect(await main.live_blocks()).toBeLessThanOrEqual(blocks));
});

test("carries generators, errors, and messages larger than the ring", async () => {
  const { py, main } = await join(server);
  const items = [];
  for await (const item of await main.count(3)) items.push(item);
  expect(items).toEqual([0, 1, 2]);
  expect(await failureOf(py.call("math:sqrt", [-1]))).toBeInstanceOf(PythonError);
  expect((await failureOf(py.call("sys:exit", [3]))).type).toBe("SystemExit");
  const text = "abc".repeat(1_000_000);
  expect((await py.call("builtins:str", [text])) === text).toBe(true);
});

test("runs callbacks that call back in, and those of Python's own threads", async () => {
  const { py, main } = await join(server);
  expect(await main.apply(async (x) => (await py.call("math:sqrt", [x])) + (await main.later(1, 0)), 16)).toBe(5);
  const heard = [];
  await main.call_from_thread((text) => void heard.push(text));
  await eventually(() => expect(heard).toEqual(["from a thread"]));
});

test("does not take one client's function for another's", async () => {
  const [a, b] = await Promise.all([join(server), join(server)]);
  await a.py.setitem(a.main.kept, "function", () => "a");
  await b.py.setitem(b.main.kept, "other", () => "b");
  using handle = await b.py.getitem(b.main.kept, "function");
  expect(await handle()).toBe("a");
  await a.py.close();
  await eventually(async () => expect(await b.main.call_kept("function")).toBe("ERR_WORKER_CLOSED"));
});

test("overlaps coroutines with other calls, and cancels them", async () => {
  const { py, main } = await join(server);
  const stop = new AbortController();
  const slow = failureOf(py.call("__main__:later", ["slow", 600], { signal: stop.signal }));
  expect(await main.later("quick", 0.01)).toBe("quick");
  stop.abort("enough");
  expect(await slow).toBe("enough");
  await eventually(async () => expect(await main.log).toContain("later slow ended"));
});

test("runs all clients' calls on one thread, and lets one connect during another's call", async () => {
  const a = await join(server);
  const { path, open } = gate();
  const [started, hasStarted] = signalled();
  const waiting = a.main.wait_for(path, started);
  await hasStarted;
  await using b = await connect(server.name);
  await expectRejection(b.call("__main__:note", ["never"], { timeout: 20 }), "ERR_TIMEOUT");
  open();
  await waiting;
  expect(await b.call("threading:get_ident")).toBe(await a.py.call("threading:get_ident"));
  expect(await a.main.log).not.toContain("never");
});

test("interrupts a cancelled call", async () => {
  const { py, main } = await join(server);
  const stop = new AbortController();
  const abortSoon = () => void setTimeout(() => stop.abort("enough"), 10);
  expect(await failureOf(py.call("__main__:spin", [abortSoon], { signal: stop.signal }))).toBe("enough");
  expect(await main.log).toContain("spin ended");
});

test("only rejects a call that cannot be interrupted", async () => {
  const { py } = await join(server);
  const fifo = `${temporaryFolder()}/fifo`;
  await execa("mkfifo", [fifo]);
  await expectRejection(py.call("__main__:read_fifo", [fifo], { timeout: 100 }), "ERR_TIMEOUT");
  const fd = openSync(fifo, "r+");
  expect(await py.call("os:getpid")).toBe(server.child.pid);
  closeSync(fd);
});
