// @module-tag slow
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { kwargs, ones, scope, spawn, stats } from "../../src/index.js";
import { features } from "../features.js";
import { Capture, MiB, python, start } from "../process/support.js";
import { discarding } from "./support.js";

const FILE = fileURLToPath(new URL("born_shared.py", import.meta.url));
const SIZE = MiB;

let py;
let jobs;
const stderr = new Capture();
beforeAll(async () => {
  py = await spawn({ python, stderr });
  jobs = await py.import(FILE);
});
afterAll(() => py.close());

const distinct = (x) => [...new Set(x.data)];

async function copiesDuring(work, worker = py) {
  const before = (await worker.stats()).copies + stats().copies;
  await scope(work);
  return (await worker.stats()).copies + stats().copies - before;
}

describe.each(["numpy", "torch"] as const)("a large result of unmodified %s code", (arrays) => {
  const isRedirected = arrays === "numpy" || features.importRedirection;
  const as = kwargs({}, { arrays });
  const warmUp = () => discarding(() => jobs.double(ones([SIZE]), as));
  beforeEach(warmUp);

  it.runIf(isRedirected)("reaches TypeScript with no copy, and is shared from then on", async () => {
    const copies = await copiesDuring(async () => {
      const y = await jobs.double(ones([SIZE]), as);
      expect([y.isShared, distinct(y)]).toEqual([true, [2]]);
      await py.call("operator:iadd", [y, 1], { arrays });
      expect(distinct(y)).toEqual([3]);
    });
    expect(copies).toBe(0);
    expect((await py.stats()).sharedAllocator[arrays]).toBe("active");
  });

  it.runIf(isRedirected).each([true, false])(
    "obeys sharedAllocator: %s from the call that first imports the library",

    async (isOn) => {
      const other = (await start({ sharedAllocator: isOn })).py;
      const make = (size) => async () => {
        expect(distinct(await other.call("builtins:eval", [`__import__("${arrays}").ones(${size})`]))).toEqual([1]);
      };
      const copies = [];
      for (const size of [SIZE, SIZE, SIZE + 5000, 4 * SIZE]) copies.push(await copiesDuring(make(size), other));
      expect(copies).toEqual(isOn ? [1, 0, 0, 1] : [1, 1, 1, 1]);
      expect((await other.stats()).sharedAllocator[arrays]).toMatch(isOn ? /^active$/ : /turned off/);
    },
  );

  it.skipIf(isRedirected)(
    "is copied once where the library cannot be redirected, and the worker says why",
    async () => {
      const copies = await copiesDuring(async () => expect(distinct(await jobs.double(ones([SIZE]), as))).toEqual([2]));
      expect(copies).toBe(1);
      expect((await py.stats()).sharedAllocator[arrays]).toMatch(/cannot change a loaded library's imports/);
    },
  );

  it.runIf(isRedirected)("needs no copy after temporaries of its size, or as one of several", async () => {
    await discarding(() => jobs.multiples(ones([SIZE]), 8, as));
    const copies = await copiesDuring(async () => {
      expect((await jobs.multiples(ones([SIZE]), 8, as)).map(distinct).flat()).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
      expect(distinct(await jobs.double_repeatedly(ones([SIZE]), 20, as))).toEqual([2 ** 20]);
    });
    expect(copies).toBe(0);
  });

  it.runIf(isRedirected)("leaves in ordinary memory all but a few of the arrays that Python keeps", async () => {
    expect(await scope(() => jobs.count_pooled(ones([SIZE]), 20, as))).toBe(5);
    await discarding(() => jobs.double_and_keep(ones([3 * SIZE]), as));
    await jobs.spoil_kept();
    expect(await scope(() => jobs.count_pooled(ones([3 * SIZE]), 2, as))).toBe(0);
  });

  it.runIf(isRedirected)("needs no copy from a generator or an async function either", async () => {
    const copies = await copiesDuring(async () => {
      const results = [await jobs.double_later(ones([SIZE]), as)];
      for await (const y of await jobs.doubles(ones([SIZE]), 3, as)) results.push(y);
      expect(results.map(distinct)).toEqual([[2], [2], [2], [2]]);
    });
    expect(copies).toBe(0);
  });

  it.each(["double_and_keep", "double_and_keep_a_view"])("is copied once, and is a value, after %s", async (name) => {
    const copies = await copiesDuring(async () => {
      const y = await jobs[name](ones([SIZE]), as);
      await jobs.spoil_kept();
      expect(distinct(y)).toEqual([2]);
    });
    expect(copies).toBe(1);
  });

  it.runIf(isRedirected)("keeps its aliases", async () => {
    const copies = await copiesDuring(async () => {
      const [whole, tail, transposed] = await jobs.aliases(ones([SIZE]), as);
      whole.data[1] = 7;
      expect([tail.data[0], transposed.get(1, 0).item()]).toEqual([7, 7]);
    });
    expect(copies).toBe(0);
  });

  it("is right when another thread made it", async () => {
    await scope(async () => expect(distinct(await jobs.double_in_a_thread(ones([SIZE]), as))).toEqual([2]));
  });

  it.runIf(isRedirected)("is the parent's alone after a fork, and still needs no copy", async () => {
    const copies = await copiesDuring(async () => {
      const [y, status] = await jobs.double_then_fork(ones([SIZE]), as);
      expect([distinct(y), status]).toEqual([[3], 0]);
      for (let i = 0; i < 3; i++) expect(distinct(await jobs.double(y, as))).toEqual([6]);
    });
    expect(copies).toBe(0);
  });

  it.runIf(isRedirected)("loses no write that another thread makes during a fork", async () => {
    expect(await scope(() => jobs.writes_lost_to_forks(ones([SIZE]), as))).toBe(0);
  });
});

it("lets NumPy resize an array that is in the pool", async () => {
  await discarding(() => jobs.block(4 * SIZE));
  expect(await jobs.resized(SIZE)).toEqual([(SIZE * (SIZE - 1)) / 2, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]]);
});

it("keeps zeros, and whatever passes 256 MiB in all, in ordinary memory", async () => {
  await discarding(() => jobs.block(SIZE));
  expect(await jobs.are_pooled("zeros", SIZE, 1)).toEqual([false]);
  await discarding(() => jobs.block(100 * MiB));
  expect(await jobs.are_pooled("empty", 100 * MiB, 3)).toEqual([true, true, false]);
});

it("ends a forked child that cannot have its own copies, and says why", async () => {
  await discarding(() => jobs.block(16 * MiB));
  expect(await jobs.fork_with_no_memory(16 * MiB)).toEqual([1, 7]);
  await stderr.shows("a forked child is exiting, because it cannot have its own copy");
});

it.each([
  [{ sharedAllocator: false }, /sharedAllocator: false/],
  [{ env: { OWN_ALLOCATOR: "1" } }, /its own allocator, profiler/],
])("copies a result once, and says why, with %j", async (options, reason) => {
  const other = (await start(options)).py;
  const double = async () => expect(distinct(await other.call(`${FILE}:double`, [ones([SIZE])]))).toEqual([2]);
  expect(await copiesDuring(double, other)).toBe(1);
  expect((await other.stats()).sharedAllocator.numpy).toMatch(reason);
});
