// Cases that count memory and idle time. They have no peer, and run in the harness's own process.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { empty, type PythonWorker, spawn, stats, type Tensor } from "tensorspan";
import { atMost, under } from "../harness/targets.js";
import type { Case } from "../harness/types.js";
import { fill, KiB, MiB, pythonFile } from "./workload.js";

const RETURN_SECONDS = 10;
/** V8 compacts each heap once, some 8 s into a lull, and that includes the heap of the TypeScript loader's thread. */
const SETTLE_SECONDS = 10;
const IDLE_SECONDS = 5;

/** Doubles a tensor of each of `sizes`, `count` times over. */
async function callInLoop(py: PythonWorker, sizes: readonly number[], count: number): Promise<void> {
  const target = `${pythonFile("work.py")}:double`;
  for (let i = 0; i < count; i++) {
    for (const bytes of sizes) {
      using x = empty([bytes / 4]);
      fill(x.data);
      using y = await py.call<Tensor<"float32">>(target, [x]);
      assert.equal(y.data.at(-1), (x.data.at(-1) ?? NaN) * 2);
    }
  }
}

type Footprint = Record<"segments" | "shared" | "heap" | "worker" | "workerPrivate", number>;

async function footprint(py: PythonWorker): Promise<Footprint> {
  for (let i = 0; i < 3; i++) {
    globalThis.gc?.();
    await setTimeout(10);
  }
  const [worker, host] = [await py.stats(), stats()];
  // getrusage would not do: a child's peak starts at its parent's size.
  const status = await readFile(`/proc/${py.pid}/status`, "utf8");
  const bytesOf = (field: string): number => Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(status)?.[1]) * KiB;
  return {
    segments: host.segmentsCreated + worker.segmentsCreated,
    shared: host.liveBytes + worker.liveBytes,
    heap: process.memoryUsage().heapUsed,
    worker: bytesOf("VmRSS"),
    workerPrivate: bytesOf("RssAnon"),
  };
}

export const steady: Case = {
  name: "steady",
  title: "A loop of calls after warm-up, with new tensors of 4 KiB and 1 MiB",
  async run({ quick }) {
    await using py = await spawn();
    const [sizes, count] = [[4 * KiB, MiB], quick ? 500 : 5000];
    await callInLoop(py, sizes, 1000);
    const before = await footprint(py);
    await callInLoop(py, sizes, count);
    const after = await footprint(py);
    const calls = `${(count * sizes.length).toLocaleString("en")} calls`;
    return {
      targets: [
        atMost(0, `Segments created in ${calls}`, after.segments - before.segments, ""),
        atMost(0, "Growth of shared memory in use", (after.shared - before.shared) / KiB, " KiB"),
        // Compiled code and allocators' arenas move these by a few pages either way.
        under(1, "Growth of Node's heap", (after.heap - before.heap) / MiB, " MiB"),
        under(1, "Growth of the worker's resident memory", (after.worker - before.worker) / MiB, " MiB"),
        under(1, "Growth of the worker's private memory", (after.workerPrivate - before.workerPrivate) / MiB, " MiB"),
      ],
    };
  },
};

/** Waits for `seconds`, and gives the share of a core that this process and the worker used meanwhile. */
export async function shareOfCoreAtRest(py: PythonWorker, seconds: number): Promise<number> {
  const busySeconds = async (): Promise<number> => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6 + (await py.call<number>("time:process_time"));
  };
  const before = await busySeconds();
  await setTimeout(seconds * 1000);
  return ((await busySeconds()) - before) / seconds;
}

export const idle: Case = {
  name: "idle",
  title: "At rest, after calls on 64 MiB",
  async run() {
    await using py = await spawn();
    await callInLoop(py, [4 * KiB, 64 * MiB], 3);
    const pooled = async (): Promise<number> => (await py.stats()).pooledBytes + stats().pooledBytes;
    // Otherwise V8 would spend the rest on the garbage of earlier cases.
    globalThis.gc?.();
    assert.ok((await pooled()) >= 64 * MiB, "the calls left nothing in the pool to return");
    await setTimeout(RETURN_SECONDS * 1000);
    const kept = await pooled();
    await setTimeout(SETTLE_SECONDS * 1000);
    const share = await shareOfCoreAtRest(py, IDLE_SECONDS);
    return {
      targets: [
        // The pool returns whole chunks of 64 KiB, and the link to a worker keeps a few bytes in one.
        atMost(64, `Pool memory left of 128 MiB after ${RETURN_SECONDS} s`, kept / KiB, " KiB"),
        under(1, `Share of a core over ${IDLE_SECONDS} s at rest, host and worker together`, share * 100, "%"),
      ],
    };
  },
};
