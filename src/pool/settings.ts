// What a pool is given: where its workers come from, and its limits. src/start/pool.ts fills this in from the options.
import { invalidArgument } from "../arguments.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import type { PythonWorker } from "../worker/python-worker.js";

/** Two Python functions, named as the targets of calls, that copy an object from one worker to another. */
export interface ObjectCopier {
  /** Takes the object. It returns a handle to keep until the copy has been made, and the arguments for `take`. */
  readonly offer: string;
  /** Runs in the other worker, and returns the copy. */
  readonly take: string;
}

export interface WorkerSource {
  /** Starts a worker for the slot at `index`, in a pool of `size`. Two workers of one slot may overlap. */
  start(index: number, size: number): Promise<StartedWorker>;
  /** Has later workers run the code as it is now. If this fails, they run what the earlier ones do. */
  refresh?(): Promise<void>;
  /** Whether one more worker could start now. Without this, one always can. */
  hasRoom?(): Promise<boolean>;
  /** Refuses a size that there can be no room for. */
  checkSize?(size: number): Promise<void>;
  /** Without a copier, the pool refuses a call that has handles of several workers. */
  readonly copier?: ObjectCopier;
  /** Gives up on the workers that are starting. */
  interrupt?(): void;
  /** Frees what the source holds, once all its workers have gone. */
  close?(): Promise<void>;
}

/** `PoolOptions` describes each field but `source`. */
export interface PoolSettings {
  source: WorkerSource;
  size: number;
  setup: ((py: PythonWorker, index: number, size: number) => unknown) | undefined;
  concurrency: number;
  maxQueue: number;
  maxCalls: number;
  maxMemory: number;
  maxRestarts: number;
  restartDelay: number;
  restart: "one" | "all";
  overlap: boolean;
  gracePeriod: number;
}

const MAX_SIZE = 1024;

export function checkSize(size: number): void {
  if (Number.isInteger(size) && size >= 1 && size <= MAX_SIZE) return;
  throw invalidArgument("size", `a whole number from 1 to ${MAX_SIZE}`, size);
}
