import { readdirSync, readlinkSync, statSync } from "node:fs";
import { beforeEach, expect, it } from "vitest";
import { kwargs, ones, scope, stats, tensor, zeros } from "../../src/index.js";
import { features } from "../features.js";
import { eventually, MiB, start } from "../process/support.js";
import { collect } from "../support.js";

// The typed arrays of an earlier test would be freed in the middle of a count.
beforeEach(collect);

/** It takes no `data`, so disposing it frees its memory at once. */
function filled(size, value) {
  return scope(() => ones([size]).mul(value));
}

/** The bytes of pages that exist in the segments which this process has open, whoever made them. */
function residentBytes() {
  let bytes = 0;
  for (const fd of readdirSync("/proc/self/fd")) {
    const path = `/proc/self/fd/${fd}`;
    const status = statSync(path, { throwIfNoEntry: false });
    if (status && /(memfd:|\/dev\/shm\/)tensorspan/.test(readlinkSync(path))) bytes += status.blocks * 512;
  }
  return bytes;
}

it.runIf(features.pageRelease)("gives back a dead worker's pages while one of its tensors lives on", async () => {
  const { py, jobs } = await start();
  const before = residentBytes();
  (await jobs.keep_filled(16 * MiB, 1)).dispose();
  const survivor = await jobs.filled(2 * MiB, 2);
  const small = await jobs.filled(3, 3);
  (await jobs.keep_filled(16 * MiB, 1)).dispose();
  expect(residentBytes() - before).toBeGreaterThan(130 * MiB);

  process.kill(py.pid, "SIGKILL");
  await py.close();
  expect(residentBytes() - before).toBeLessThan(9 * MiB);
  expect(survivor.data.every((value) => value === 2)).toBe(true);
  survivor.dispose();
  await collect();
  expect(residentBytes() - before).toBeLessThan(MiB);
  expect(small.toArray()).toEqual([3, 3, 3]);
  const { segments } = stats();
  small.dispose();
  expect(stats().segments).toBe(segments - 1);
});

it.for(["memfd", "shm"])("keeps tensors intact for other workers when one stops, on %s", async (backing, { skip }) => {
  skip(backing === "memfd" && !features.memfd);
  const options = { env: { TENSORSPAN_SHM: backing } };
  const [a, b] = await Promise.all([start(options), start(options)]);
  const copies = stats().copies;
  using ours = filled(MiB, 3);
  const theirs = await a.jobs.filled(MiB, 4);
  await a.jobs.keep(ours);
  await b.jobs.keep(theirs);
  await a.py.close();

  const c = await start(options);
  for (const { jobs } of [b, c]) {
    expect([await jobs.extremes(ours), await jobs.extremes(theirs)]).toEqual([
      [3, 3],
      [4, 4],
    ]);
  }
  theirs.data[0] = 5;
  theirs.dispose();
  expect(await b.jobs.extremes()).toEqual([4, 5]);
  expect([stats().copies - copies, (await b.py.stats()).copies, (await c.py.stats()).copies]).toEqual([0, 0, 0]);
  await Promise.all([b.py.close(), c.py.close()]);
  expect([a, b, c].map(({ stderr }) => stderr.text)).toEqual(["", "", ""]);
  await collect();
  expect(stats().liveBytes).toBe(ours.byteLength);
});

it("keeps the values of a slice that Python holds after Node has disposed the tensor", async () => {
  const { jobs } = await start();
  await scope(() => jobs.keep(filled(1000, 7), 1));
  for (let i = 0; i < 20; i++) await scope(() => jobs.extremes(filled(1000, -i)));
  expect(await jobs.extremes()).toEqual([7, 7]);
  await jobs.kept.clear();
  await eventually(() => expect(stats().liveBytes).toBe(0));
});

it("keeps a subarray and a view of a disposed result as Python reuses its memory", async () => {
  const { jobs } = await start();
  const [first, second] = [await jobs.filled(1000, 7), await jobs.filled(1000, 8)];
  const subarray = first.data.subarray(1);
  using view = second.slice([1]);
  first.dispose();
  second.dispose();
  for (let i = 0; i < 20; i++) (await jobs.filled(1000, -i)).dispose();
  expect(new Set(subarray)).toEqual(new Set([7]));
  expect(new Set(view.data)).toEqual(new Set([8]));
});

it("holds the argument of a pending call that was disposed at once", async () => {
  const { jobs } = await start();
  const results = Array.from({ length: 100 }, (_, i) => {
    using x = filled(1000, i);
    return jobs.extremes(x);
  });
  expect(await Promise.all(results)).toEqual(results.map((_, i) => [i, i]));
});

it("lets PyTorch write into 256 MiB ten times with no copy, growth or warning", { tags: "slow" }, async () => {
  const { py, jobs, stderr } = await start({ arrays: "torch" });
  using x = zeros([64 * MiB]);
  const { copies, segmentsCreated, liveBytes } = stats();
  for (let i = 0; i < 10; i++) await jobs.increment(x);
  expect([x.data[0], x.data[32 * MiB], x.data.at(-1)]).toEqual([10, 10, 10]);
  expect(stats()).toMatchObject({ copies, segmentsCreated, liveBytes });
  expect(await py.stats()).toMatchObject({ copies: 0, liveBytes: 0 });
  expect(stderr.text).toBe("");
});

it("shows PyTorch's writes to a reversed tensor, also those of a later call", { tags: "slow" }, async () => {
  const { py } = await start({ arrays: "torch" });
  await py.call("builtins:exec", ["def write(x, keeps):\n global kept; kept = x if keeps else None; x[0] += 10"]);
  const write = await py.call("builtins:eval", ["write"]);
  using x = tensor([1, 2, 3]);
  using reversed = x.slice([null, null, -1]);
  await write(reversed, false);
  expect(x.toArray()).toEqual([1, 2, 13]);
  await write(reversed, true);
  await py.call("builtins:exec", ["kept[1:].neg_(); del kept"]);
  expect(x.toArray()).toEqual([-1, -2, 23]);
  expect(await py.stats()).toMatchObject({ liveTensors: 0 });
});

it("shows nothing live on either side when the program holds nothing", async () => {
  const { py, jobs } = await start();
  (await scope(() => jobs.double(ones([1000])))).dispose();
  expect(await py.stats()).toMatchObject({ liveTensors: 0, liveBytes: 0 });
  await eventually(() => expect(stats()).toMatchObject({ liveTensors: 0, liveBytes: 0 }));
});

it("frees the argument of a call that fails or is cancelled, without Python's collector", async () => {
  const { py, jobs } = await start();
  await py.call("gc:disable");
  for (const name of ["fail", "async_fail", "sleep_with", "async_sleep_with"]) {
    const limit = kwargs({}, { timeout: name.includes("sleep") ? 100 : Infinity });
    await expect(scope(() => jobs[name](ones([1000]), limit))).rejects.toThrow(/ValueError|did not finish/);
    await eventually(() => expect({ name, live: stats().liveBytes }).toEqual({ name, live: 0 }));
  }
});
