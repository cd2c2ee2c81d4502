// What a pool is given: where its workers come from, and its limits. src/start/pool.ts fills this in from the options.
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
  /** Starts a worker for the slot at `index`. */
  start(index: number): Promise<StartedWorker>;
  /** Without a copier, the pool refuses a call that has handles of several workers. */
  readonly copier?: ObjectCopier;
  /** Has later workers run the code and read the files as they are now. When it rejects, nothing has changed. */
  refresh?(): Promise<void>;
  /** Gives up on the workers that are starting. */
  interrupt?(): void;
  /** Frees what the source holds, once all its workers have gone. */
  close?(): Promise<void>;
}

/** `PoolOptions` describes each field but `source`. */
export interface PoolSettings {
  source: WorkerSource;
  size: number;
  setup: ((py: PythonWorker, index: number) => unknown) | undefined;
  concurrency: number;
  maxQueue: number;
  maxCalls: number;
  maxMemory: number;
  maxRestarts: number;
  restartDelay: number;
}
