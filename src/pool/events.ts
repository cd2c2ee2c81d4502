import { channel } from "node:diagnostics_channel";

/** Why a pool put one worker in another's place. */
export type ReplacementCause = "crash" | "recycle" | "reload" | "resize";

interface Subject {
  /** The worker's index in its pool. */
  index: number;
}

/**
 * What the `diagnostics_channel` named `"tensorspan:worker"` gets about the workers of pools.
 *
 * @example
 * subscribe("tensorspan:worker", (message) => console.log(message as WorkerEvent));
 */
export type WorkerEvent =
  /** The worker takes calls, `startTime` milliseconds after the pool asked for it. */
  | (Subject & { event: "start"; pid: number; startTime: number })
  /** The worker has gone. It has an `error` unless the pool ended it by plan, and no `pid` if it never had a process. */
  | (Subject & { event: "exit"; pid: number | undefined; error?: unknown })
  /** The worker has taken the place of `previousPid`. This follows its `"start"`. */
  | (Subject & { event: "replace"; pid: number; previousPid: number; cause: ReplacementCause });

const events = channel("tensorspan:worker");

export function publish(event: WorkerEvent): void {
  events.publish(event);
}
