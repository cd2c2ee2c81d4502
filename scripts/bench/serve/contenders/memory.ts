import assert from "node:assert/strict";
import { readdirSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import type { Trial } from "../../harness/types.js";
import { callAndCheck, openPool, type PoolInput } from "../model-pool.js";

const WORKERS = 4;

export default async function open(input: PoolInput): Promise<Trial> {
  const { workers, plain, batched } = await openPool(input, WORKERS);
  return {
    call: () => Promise.all(input.examples.map((example, i) => callAndCheck(i % 4 === 0 ? plain : batched, example))),
    check() {},
    figures() {
      const pids = pythonProcesses(input.python);
      assert.ok(pids.length >= WORKERS + Number(input.preload), "a worker or the template was not counted");
      return { mebibytes: Math.round(pids.reduce((sum, pid) => sum + proportionalKiB(pid), 0) / 1024) };
    },
    close: () => workers.close(),
  };
}

/** The workers and any template: every Python in this contender's namespace, except the namespace's first process. */
function pythonProcesses(python: string): number[] {
  const pids = readdirSync("/proc").map(Number);
  return pids.filter((pid) => pid > 1 && readlinkSync(`/proc/${pid}/exe`) === realpathSync(python));
}

function proportionalKiB(pid: number): number {
  return Number(/^Pss:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1]);
}
