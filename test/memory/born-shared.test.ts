import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { kwargs, ones, scope, spawn, stats } from "../../src/index.js";
import { MiB, python, start } from "../process/support.js";

const FILE = fileURLToPath(new URL("born_shared.py", import.meta.url));
const SIZE = MiB;

let py;
let jobs;
beforeAll(async () => {
  py = await spawn({ python });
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
  const as = kwargs({}, { arrays });

  it("reaches TypeScript with no copy, and is shared from then on", async () => {
    const copies = await copiesDuring(async () => {
      const y = await jobs.double(ones([SIZE]), as);
      expect([y.isShared, distinct(y)]).toEqual([true, [2]]);
      await py.call("operator:iadd", [y, 1], { arrays });
      expect(distinct(y)).toEqual([3]);
    });
    expect(copies).toBe(0);
    expect((await py.stats()).sharedAllocator[arrays]).toBe("active");
  });

  it.each([true, false])("obeys sharedAllocator: %s in the call that first imports the library", async (isOn) => {
    const other = (await start({ sharedAllocator: isOn })).py;
    const first = async () => {
      expect(distinct(await other.call("builtins:eval", [`__import__("${arrays}").ones(${SIZE})`]))).toEqual([1]);
    };
    expect(await copiesDuring(first, other)).toBe(isOn ? 0 : 1);
    expect((await other.stats()).sharedAllocator[arrays]).toMatch(isOn ? /^active$/ : /turned off/);
  });

  it("needs no copy from a generator or an async function either", async () => {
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

  it("keeps its aliases", async () => {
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

  it("is right after a fork, and so are the results that reuse its place", async () => {
    const copies = await copiesDuring(async () => {
      const [y, status] = await jobs.double_then_fork(ones([SIZE]), as);
      expect([distinct(y), status]).toEqual([[2], 0]);
      for (let i = 0; i < 3; i++) expect(distinct(await jobs.double(y, as))).toEqual([4]);
    });
    expect(copies).toBe(1);
  });
});

it("gives NumPy zeros from reused memory, and lets it resize arrays", async () => {
  await scope(async () => expect(distinct(await jobs.zeros_after_dirt(SIZE))).toEqual([0]));
  expect(await jobs.resized(SIZE)).toEqual([(SIZE * (SIZE - 1)) / 2, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]]);
});

it("does not fill in the untouched pages of an array to fork", async () => {
  const [status, growth] = await jobs.growth_from_forking_over_zeros(2048 * MiB);
  expect(status).toBe(0);
  expect(growth).toBeLessThan(256 * MiB);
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
