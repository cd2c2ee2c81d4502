import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { kwargs, load, ones, scope, spawn, stats, zeros } from "../../src/index.js";
import { JOBS, start } from "../pool/support.js";
import { eventually, python, temporaryFolder } from "../process/support.js";
import { collect } from "../support.js";

const GiB = 2 ** 30;

/** Proportional memory of the whole process, so that a copy anywhere would count. */
function proportionalBytes(pid) {
  return Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))![1]) * 1024;
}

async function loadWeights(options) {
  const path = join(temporaryFolder(), "weights.safetensors");
  // In a process of its own, whose memory is gone before anything is measured.
  await using py = await spawn({ python });
  using weights = await py.call("numpy:ones", [[2 ** 14, 2 ** 14], "float32"], { result: "handle" });
  await py.call("tensorspan:save", [path, { weights }]);
  return ((await load(path, options)) as any).weights;
}

const sources = {
  "a loaded file": () => loadWeights({}),
  "a mapped file": () => loadWeights({ mmap: true }),
  "a shared tensor": async () => ones([2 ** 14, 2 ** 14]),
};

test.each(Object.keys(sources))("4 workers read 1 GiB of weights from %s in under 1.1 GiB", async (source) => {
  const { workers } = await start({ size: 4 });
  const total = () => [process.pid, ...workers.pids].reduce((sum, pid) => sum + proportionalBytes(pid), 0);
  const onEach = (name, args) => Promise.all(workers.pids.map(() => workers.call(`${JOBS}:${name}`, args)));
  // The pages of an earlier case would be reused, or freed meanwhile.
  await eventually(() => expect(stats().pooledBytes).toBeLessThan(GiB / 32), 20_000);
  const before = total();
  using weights = await sources[source]();
  await onEach("load", [weights]);
  expect(await onEach("total", [])).toEqual(Array(4).fill(2 ** 28));
  const used = (total() - before) / GiB;
  console.log(`${source}: ${used.toFixed(3)} GiB`);
  expect(used).toBeGreaterThan(0.9);
  expect(used).toBeLessThan(1.1);
  for (const pid of workers.pids) expect(readFileSync(`/proc/${pid}/status`, "utf8")).toMatch(/^VmRSS:\s+1\d{6} kB/m);
});

test("settles each of 10,000 calls once and rightly while workers are killed at random", async () => {
  const COUNT = 10_000;
  const { workers, jobs } = await start({ size: 3, restartDelay: 1, maxRestarts: Infinity });
  using starts = zeros([COUNT], { dtype: "int32" });
  const usage = async () => {
    await collect();
    const { liveTensors, liveBytes } = stats();
    const { handles, liveBytes: inWorkers } = await workers.stats();
    return { liveTensors, liveBytes, handles: handles <= 2 * workers.size, inWorkers, workers: workers.pids.length };
  };
  const descriptors = () => readdirSync("/proc/self/fd").length;
  const [before, descriptorsBefore] = [await usage(), descriptors()];
  const unhandled: unknown[] = [];
  const note = (error) => unhandled.push(error);
  process.on("unhandledRejection", note);
  onTestFinished(() => void process.off("unhandledRejection", note));

  let [next, kills, failures, settled] = [0, 0, 0, 0];
  async function callOnce(index) {
    const retries = index % 2 === 0 ? 0 : 100;
    try {
      const y = await jobs.tally(starts, index, new Float32Array(20_000).fill(index), kwargs({}, { retries }));
      expect([y.size, y.data[0], y.data[19_999]]).toEqual([20_000, 2 * index, 2 * index]);
      expect(starts.data[index]).toBeGreaterThan(0);
    } catch (error: any) {
      if (retries > 0 || error.code !== "ERR_WORKER_EXITED") throw error;
      failures++;
    }
    settled++;
  }
  async function client() {
    while (next < COUNT) {
      const { pids } = workers;
      if (Math.random() < 0.004 && pids.length > 0) {
        try {
          process.kill(pids[Math.floor(Math.random() * pids.length)], "SIGKILL");
          kills++;
        } catch {
          // It had been killed already.
        }
      }
      await scope(() => callOnce(next++));
    }
  }
  await Promise.all(Array.from({ length: 16 }, client));

  console.log(`${kills} kills, ${failures} calls rejected`);
  expect([settled, unhandled]).toEqual([COUNT, []]);
  expect(kills).toBeGreaterThan(10);
  expect(failures).toBeLessThanOrEqual(kills);
  expect(starts.data.filter((count, index) => index % 2 === 0 && count > 1)).toHaveLength(0);
  await eventually(async () => expect(await usage()).toEqual(before));
  // Each worker may have a segment or two open here; a leak would be one or more for each kill.
  await eventually(() => expect(descriptors()).toBeLessThanOrEqual(descriptorsBefore + 3 * workers.size));
});
