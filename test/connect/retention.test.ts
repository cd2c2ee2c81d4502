// @module-tag slow
import { readdirSync, readlinkSync, statSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { spawn } from "../../src/index.js";
import { features } from "../features.js";
import { eventually, host } from "../process/support.js";
import { python } from "../support.js";
import { join, startServer } from "./support.js";

const SIZE = 1 << 16;
const BYTES = 4 * SIZE;

/** The resident bytes of each segment that a process has open, by inode. */
function segments(pid) {
  const found = new Map();
  for (const fd of readdirSync(`/proc/${pid}/fd`)) {
    const path = `/proc/${pid}/fd/${fd}`;
    try {
      if (!readlinkSync(path).includes("memfd:tensorspan")) continue;
      const { ino, blocks, size } = statSync(path);
      // A ring is smaller than any segment.
      if (size >= 16 << 20) found.set(ino, blocks * 512);
    } catch (error: any) {
      if (error.code !== "ENOENT") throw error;
    }
  }
  return found;
}

function residentSince(before, pid) {
  return [...segments(pid)].reduce((total, [inode, bytes]) => total + (before.has(inode) ? 0 : bytes), 0);
}

async function kill(child) {
  child.kill("SIGKILL");
  await child;
}

/** A Node process with `a` and `b`, the main modules of two servers. It stays until it is killed. */
async function client(first, second, source) {
  const { child, stdout } = host(
    `const [pyA, pyB] = await Promise.all(${JSON.stringify([first.name, second.name])}.map((name) => T.connect(name)));
     const [a, b] = [await pyA.import("__main__"), await pyB.import("__main__")];
     ${source};
     setInterval(() => {}, 1000);
     console.log("ready");`,
  );
  await stdout.shows("ready");
  return { child };
}

const evaluate = (py, source) => py.call("builtins:eval", [source]);
const forget = (py, key) => evaluate(py, `__import__("__main__").kept.pop("${key}") is None`);

test.runIf(features.rangeLocks)(
  "holds only the tensors that a killed server's clients and workers still have",
  async () => {
    await using worker = await spawn({ python });
    const before = segments(process.pid);
    const server = await startServer();
    const { py, main } = await join(server);
    const made = [await main.filled(1), await main.filled(2)];
    await worker.set("second", made[1]);
    made[1].dispose();
    const other = await client(server, server, "globalThis.held = await a.filled(3)");
    await evaluate(py, `__import__("__main__").note(__import__("__main__").filled(0, ${64 * SIZE}))`);
    expect(residentSince(before, process.pid)).toBeGreaterThan(64 * BYTES);

    await kill(server.child);
    await eventually(() => expect(residentSince(before, process.pid)).toBe(3 * BYTES));
    await kill(other.child);
    await eventually(() => expect(residentSince(before, process.pid)).toBe(2 * BYTES));
    expect(new Set(made[0].data)).toEqual(new Set([1]));
    expect(await evaluate(worker, "float(second.min())")).toBe(2);
  },
);

test.runIf(features.rangeLocks)(
  "holds only the tensors that servers kept from a killed client, also where two share a page",
  async () => {
    const [first, second] = await Promise.all([startServer(), startServer()]);
    const [a, b] = await Promise.all([join(first), join(second)]);
    const before = segments(first.child.pid);
    const { child } = await client(
      first,
      second,
      `globalThis.large = T.ones([${64 * SIZE}]);
     for (const key of ["left", "right"]) await pyA.setitem(a.kept, key, T.ones([16]));
     await pyA.setitem(a.kept, "whole", T.ones([${SIZE}]));
     await pyB.setitem(b.kept, "whole", T.ones([${SIZE}]))`,
    );
    const resident = () => residentSince(before, first.child.pid);
    expect(resident()).toBeGreaterThan(64 * BYTES);
    await kill(child);
    await eventually(() => expect(resident()).toBeLessThan(2.5 * BYTES));
    await forget(a.py, "left");
    await forget(a.py, "whole");
    await eventually(() => expect(resident()).toBeLessThan(1.5 * BYTES));
    expect(await b.main.extremes("whole")).toEqual([1, 1]);
    await kill(second.child);
    await eventually(() => expect(resident()).toBeLessThan(0.5 * BYTES));
    expect(await a.main.extremes("right")).toEqual([1, 1]);
  },
);

test.runIf(features.rangeLocks)(
  "reuses what a killed client passed on once the receiver drops it, while another client stays",
  async () => {
    const [maker, receiver] = await Promise.all([startServer(), startServer()]);
    const [a, b] = await Promise.all([join(maker), join(receiver)]);
    const move = (key, value) =>
      client(maker, receiver, `await pyB.setitem(b.kept, "${key}", await a.filled(${value}))`);
    await move("staying", 1);
    const blocks = await a.main.live_blocks();
    for (const { child } of await Promise.all([move("dropped", 2), move("kept", 3)])) await kill(child);
    await forget(b.py, "dropped");
    await eventually(async () => expect(await a.main.live_blocks()).toBe(blocks + 1));
    await a.main.churn();
    expect(await b.main.extremes("kept")).toEqual([3, 3]);
    await forget(b.py, "kept");
    await eventually(async () => expect(await a.main.live_blocks()).toBe(blocks));
  },
);

test.runIf(features.rangeLocks)(
  "keeps a tensor for its last receiver when every process between it and the maker is killed",
  async () => {
    const [maker, middle] = await Promise.all([startServer(), startServer()]);
    const [a, b] = await Promise.all([join(maker), join(middle)]);
    const blocks = await a.main.live_blocks();
    const { child } = await client(
      maker,
      middle,
      `for (const key of ["far", "near"]) await pyB.setitem(b.kept, key, await a.filled(5))`,
    );
    await kill(child);
    const far = await evaluate(b.py, `__import__("__main__").kept["far"]`);
    await kill(middle.child);
    await eventually(async () => expect(await a.main.live_blocks()).toBe(blocks + 1));
    await a.main.churn();
    // A typed array from `data` would hold the block until V8 chose to collect it.
    expect(new Set(far.toArray())).toEqual(new Set([5]));
    far.dispose();
    await eventually(async () => expect(await a.main.live_blocks()).toBe(blocks));
  },
);

test.runIf(features.rangeLocks)("discards nothing that the forked child of a killed receiver still has", async () => {
  const [parent, witness] = await Promise.all([startServer(), startServer()]);
  const [a, b] = await Promise.all([join(parent), join(witness)]);
  const before = segments(witness.child.pid);
  const { child } = await client(
    parent,
    witness,
    `globalThis.large = T.ones([${64 * SIZE}]);
     await pyA.setitem(a.kept, "whole", T.ones([${SIZE}]));
     for (const key of ["first", "second"]) await pyB.setitem(b.kept, key, T.ones([${SIZE}]))`,
  );
  const resident = () => residentSince(before, witness.child.pid);
  await kill(child);
  await eventually(() => expect(resident()).toBe(3 * BYTES));
  const forked = await a.main.fork_sleeper();
  let isAlive = true;
  onTestFinished(() => {
    if (isAlive) process.kill(forked, "SIGKILL");
  });
  parent.child.kill("SIGKILL");
  await eventually(() => expect(() => process.kill(parent.child.pid!, 0)).toThrow(/ESRCH/));
  await forget(b.py, "first");
  await eventually(() => expect(resident()).toBe(2 * BYTES));
  isAlive = !process.kill(forked, "SIGKILL");
  await eventually(() => expect(resident()).toBe(BYTES));
});

test("never reuses a tensor that its last receiver has when the processes between them are killed", async () => {
  const [maker, middle] = await Promise.all([startServer(), startServer()]);
  const [a, b] = await Promise.all([join(maker), join(middle)]);
  const source = `await pyB.setitem(b.kept, "far", await a.filled(5));
     globalThis.held = [await a.filled(0), await a.filled(0), await a.filled(0)]`;
  const { child } = await client(maker, middle, source);
  const far = await evaluate(b.py, `__import__("__main__").kept["far"]`);
  const blocks = await a.main.live_blocks();
  await Promise.all([kill(child), kill(middle.child)]);
  // The maker frees what the client kept for itself once it has noticed the client's end.
  await eventually(async () => expect(await a.main.live_blocks()).toBeLessThan(blocks));
  await a.main.churn();
  expect(new Set(far.data)).toEqual(new Set([5]));
});
