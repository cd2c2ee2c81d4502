import assert from "node:assert/strict";
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { load, scope, spawn } from "../../../src/index.js";
import { isRunning, python, temporaryFolder } from "../../process/support.js";
import { seeded } from "../support.js";

/** For each kind of checkpoint and each language. */
const KILLS = Number(process.env.KILLS_EACH ?? 8);
const LENGTH = 2 ** 15;
/** The number of tensors by generation. With one to a shard, a file and shards replace each other in every way. */
const COUNTS = [3, 3, 4, 1, 1];
const sharded = { maxShardSize: 5 * LENGTH };
const KINDS: [string, object][] = [
  ["model.safetensors", {}],
  ["model.zt", { compress: true }],
  ["model.zt", { version: "1.2" }],
  ["model.mega", {}],
  ["model.gguf", {}],
  ["model.pt", {}],
  ["model.npz", {}],
  ["model.npy", {}],
  ["model.safetensors", sharded],
  ["model.zt", sharded],
  ["model.mega", sharded],
  ["model.gguf", sharded],
  ["model.pt", sharded],
];

const local = (name) => fileURLToPath(new URL(name, import.meta.url));
const random = seeded(1);
const PATIENCE = { timeout: 60_000, interval: 1 };

let py;
beforeAll(async () => void (py = await spawn({ python })));
afterAll(() => py.close());

const savers = {
  Node(job) {
    const child = execa(process.execPath, [local("saver.js"), JSON.stringify(job)], {
      reject: false,
      stderr: "inherit",
    });
    return { pid: child.pid, ended: () => child };
  },
  async Python(job) {
    const pid = await py.call(`${local("saver.py")}:start`, [job]);
    return { pid, ended: () => py.call("os:waitpid", [pid, 0]) };
  },
};

/** Throws unless the checkpoint is all of one generation. */
function loadGeneration(path, counts) {
  return scope(async () => {
    const loaded: any = await load(path);
    const parts = path.endsWith(".npy") ? { t0: loaded } : loaded;
    const generation = parts.t0.data[0] / 8;
    const found = Object.entries<any>(parts).map(([name, { size, data }]) => [name, size, ...new Set(data)]);
    const count = counts[generation % counts.length];
    expect(found).toEqual(Array.from({ length: count }, (_, at) => [`t${at}`, LENGTH, generation * 8 + at]));
    return generation;
  });
}

/** Stops a process at a random moment, and tells whether it has a file of `folder` open. */
async function stopAtRandom(pid, folder) {
  await setTimeout(random.below(8));
  process.kill(pid, "SIGSTOP");
  const isStopped = (thread) => readFileSync(`/proc/${pid}/task/${thread}/stat`, "utf8").includes(") T ");
  // A thread may end while it is looked at, so this retries after an error too.
  await vi.waitFor(() => assert(readdirSync(`/proc/${pid}/task`).every(isStopped)), PATIENCE);
  return readdirSync(`/proc/${pid}/fd`).some((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`).startsWith(folder));
}

/** Kills a saver inside its second save or a later one, and gives that save's generation. */
async function killInSave(start, job) {
  writeFileSync(job.log, "");
  const marks = () => readFileSync(job.log, "utf8").trim().split("\n");
  const { pid, ended } = await start(job);
  try {
    await vi.waitUntil(() => marks().length > 1 || !isRunning(pid), PATIENCE);
    while (!(await stopAtRandom(pid, dirname(job.path)))) process.kill(pid, "SIGCONT");
  } finally {
    if (isRunning(pid)) process.kill(pid, "SIGKILL");
    await ended();
  }
  const [mark, generation] = marks().at(-1)!.split(" ");
  expect(mark).toBe("begin");
  return Number(generation);
}

const outcomes = { old: 0, new: 0 };
afterAll(() => console.log("Kills, by the checkpoint that they left:", outcomes));

describe.each(Object.entries(savers))("a save from %s that is killed", { timeout: KILLS * 60_000 }, (_, start) => {
  it.each(KINDS)("leaves %s %j whole", async (name, options) => {
    const [path, log] = [join(temporaryFolder(), name), join(temporaryFolder(), "log")];
    const counts = name.endsWith(".npy") ? [1] : COUNTS;
    // Each saver starts among whatever the last kill left.
    for (let kill = 0, first = 0; kill < KILLS; kill++) {
      const job = { path, log, first, counts, length: LENGTH, options: { ...options, sync: kill % 2 === 0 } };
      const generation = await killInSave(start, job);
      const found = await loadGeneration(path, counts);
      expect([generation - 1, generation]).toContain(found);
      outcomes[found === generation ? "new" : "old"]++;
      first = generation + 1;
    }
  });
});
