import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { spawn } from "../../src/index.js";
import { eventually, failureOf, host, JOBS, MiB, python, start } from "./support.js";

/** Gives text, since a large Buffer would not be in the message itself. */
function noise(size, seed) {
  const bytes = Buffer.alloc(size);
  for (let i = 0, state = seed; i < size; i++) bytes[i] = (state = (Math.imul(state, 1103515245) + 12345) | 0) >>> 25;
  return bytes.toString("ascii");
}

it("carries messages of every size in order, many at once, also those larger than the ring", async () => {
  const { jobs } = await start();
  const edges = [64 * 1024, 256 * 1024].flatMap((edge) => Array.from({ length: 80 }, (_, i) => edge - 70 + i));
  const sizes = [0, 1, ...edges, 9 * MiB, ...Array.from({ length: 2000 }, (_, i) => (i * 7919) % 3000)];
  const sent = sizes.map((size, seed) => noise(size, seed));
  const received = await Promise.all(sent.map((text) => jobs.echo(text)));
  expect(received.filter((text, index) => text !== sent[index]).length).toBe(0);
});

it("lets timers and I/O run during an endless chain of awaited calls", async () => {
  const { py } = await start();
  const pending = new Set(["timer", "immediate", "file"]);
  for (let i = 0; i < 2000; i++) await py.call("os:getpid");
  setTimeout(() => pending.delete("timer"), 5);
  setImmediate(() => pending.delete("immediate"));
  void readFile(JOBS).then(() => pending.delete("file"));
  for (let i = 0; i < 200_000 && pending.size > 0; i++) await py.call("os:getpid");
  expect([...pending]).toEqual([]);
});

it("answers whether the two sides are spinning, asleep or in between", async () => {
  const { py } = await start();
  for (let i = 0; i < 3000; i++) {
    const until = performance.now() + ((i * 37) % 120) / 1000;
    while (performance.now() < until);
    expect(await py.call("builtins:sum", [await py.call("builtins:range", [(i * 131) % 4000])])).toBeTypeOf("number");
  }
});

it("goes on after waking the worker for a call that is slow to encode, or is never sent", async () => {
  const { jobs } = await start();
  const pause = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
  await sleep(5);
  await expect(jobs.echo(Symbol())).rejects.toThrow("a symbol");
  await sleep(5);
  const slow = Object.defineProperty({}, "a", { enumerable: true, get: () => pause(5) });
  expect(await jobs.echo(slow)).toEqual({ a: "timed-out" });
});

it("works on one core", async () => {
  const core = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))![1];
  const { child } = host(
    `const py = await T.spawn();
    let total = 0;
    for (let i = 0; i < 5000; i++) total += await py.call("builtins:abs", [-i]);
    console.log(total);`,
    { wrapper: ["taskset", "-c", core] },
  );
  expect((await child).stdout).toBe("12497500");
});

it("rejects a call whose worker is killed halfway through a large reply", async () => {
  const { py } = await start();
  await py.call("os:getpid");
  const reply = py.call("operator:mul", ["x", 64 * MiB]).catch((error) => error);
  // While this thread is blocked, the ring fills and the worker waits inside its frame.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
  process.kill(py.pid, "SIGKILL");
  const outcome = await reply;
  // ZeroMQ's own threads may have carried all of it by then.
  expect(typeof outcome === "string" ? outcome.length : outcome.signal).toBeOneOf(["SIGKILL", 64 * MiB]);
  await eventually(async () => expect((await failureOf(py.call("os:getpid"))).code).toBe("ERR_WORKER_EXITED"));
});

it("refuses a transport that does not exist", async () => {
  await expect(spawn({ python, transport: "pigeon" as never })).rejects.toMatchObject({ code: "ERR_INVALID_ARGUMENT" });
});
