// How a pool ends a worker that still works.
import { performance } from "node:perf_hooks";
import type { EndReason } from "../bridge/calls/errors.js";
import { TensorspanError } from "../errors.js";
import type { Dispatcher } from "./dispatcher.js";
import type { ReplacementCause } from "./events.js";
import type { PoolWorker } from "./pool-worker.js";

function reasonFor(cause: ReplacementCause): EndReason {
  const deed = cause === "recycle" ? "recycled this worker" : `ended this worker in a ${cause}`;
  return (call) => new TensorspanError("ERR_WORKER_CLOSED", `The pool ${deed}, so ${call} cannot run.`);
}

/**
 * Gives a worker no new work, and ends it when it has no call, stream or handle left. Resolves when the worker has gone,
 * or as soon as it is found to have a stream or a handle, since the caller may be the one that holds it.
 */
export async function retire(worker: PoolWorker, { scheduler }: Dispatcher, cause: ReplacementCause): Promise<void> {
  const { conditions } = scheduler;
  worker.beginDraining();
  worker.isOutdated = cause === "reload";
  const isHeld = (): boolean => !worker.endReason && worker.held.size > 0;
  void conditions.until(
    () => !worker.isBusy && !isHeld(),
    () => void worker.close(reasonFor(cause)),
  );
  await conditions.until(() => worker.endReason !== undefined || isHeld());
  if (worker.endReason) await worker.close();
}

/** Gives workers no new work, and ends them all once none has a call or a stream that is being read. Their handles are lost. */
export async function endTogether(
  workers: readonly PoolWorker[],
  dispatcher: Dispatcher,
  cause: ReplacementCause,
): Promise<void> {
  const mustFinishTogether = workers.length > 1 && workers.every(({ isServing }) => isServing);
  for (const worker of workers) {
    worker.beginDraining();
    // A peer may have started its part of a broadcast, and be waiting for this worker's.
    if (mustFinishTogether) worker.takeOverSlotQueue();
  }
  const since = performance.now();
  const hasWork = (worker: PoolWorker): boolean =>
    worker.isBusy || (worker.isServing && worker.held.isBeingRead(dispatcher.streamPatience, since));
  const closeAll = (): Promise<unknown> => Promise.all(workers.map((worker) => worker.close(reasonFor(cause))));
  await dispatcher.scheduler.conditions.until(
    () => !workers.some(hasWork),
    () => void closeAll(),
  );
  await closeAll();
}
