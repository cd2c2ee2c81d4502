import type { PoolWorker, WorkerState } from "./pool-worker.js";

export interface PoolStatus {
  /** How many workers take new calls. It is 0 once the pool has begun to close. */
  ready: number;
  /** How many calls are waiting for a worker. */
  queued: number;
  /** Every worker that has a process. Two have the same `index` while one replaces the other. */
  workers: {
    index: number;
    pid: number;
    state: WorkerState;
    /** How many calls the worker is running, with each open stream as one. */
    running: number;
  }[];
}

function countRunning({ runs, held, endReason }: PoolWorker): number {
  if (endReason) return 0;
  const waiting = new Set(runs.ahead?.waiting.map(({ call }) => call));
  return runs.given.list().filter((call) => !waiting.has(call) && !call.request.options?.stream).length + held.streams;
}

export function statusOf(all: PoolWorker[], queued: number, isClosing: boolean): PoolStatus {
  const workers = all.map((worker) => {
    const state = isClosing && worker.state === "ready" ? "draining" : worker.state;
    return { index: worker.slot.index, pid: worker.py.pid, state, running: countRunning(worker) };
  });
  return { ready: workers.filter(({ state }) => state === "ready").length, queued, workers };
}
