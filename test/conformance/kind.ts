import { spawn } from "../../src/index.js";
import { python } from "../support.js";

/** The folder that a worker's "./file.py" must start from. */
export const fixtures = new URL("fixtures/", import.meta.url);

/** The rows of the table of differences in docs/workers.md. The suite asserts each both ways. */
export interface Traits {
  /** A shared tensor is the same memory in Python. Otherwise each side gets a copy, and counts it. */
  sharesMemory: boolean;
  /** Tensors arrive as NumPy arrays, with ml_dtypes and SciPy at hand. Otherwise they are `tensorspan.Tensor`s. */
  hasNumpy: boolean;
  /** Python can start threads. */
  hasThreads: boolean;
  /** A cancel ends `time.sleep` at once. Otherwise the sleep ends first. */
  interruptsSleep: boolean;
  /** `exec`, `eval`, `get` and `set` use the globals of `__main__`. Otherwise they have a namespace of their own. */
  usesMainGlobals: boolean;
  /** `close` ends the process that ran the calls. */
  endsProcess: boolean;
  /** It is a pool: `close` lets pending calls finish, modules cannot be changed, and there is no `get` or `set`. */
  isPool: boolean;
  /** How many calls may wait. */
  maxQueue: number;
}

/** What `spawn()` gives. Every other kind names where it differs. */
export const SPAWNED: Traits = {
  sharesMemory: true,
  hasNumpy: true,
  hasThreads: true,
  interruptsSleep: true,
  usesMainGlobals: false,
  endsProcess: true,
  isPool: false,
  maxQueue: Infinity,
};

export interface Kind {
  /** Gives a worker, or a pool of one with a `concurrency` of 4, in `fixtures`. The suite closes it, and then calls what `onEnd` got. */
  start: (onEnd: (cleanUp: () => unknown) => void) => Promise<any>;
  differences: Partial<Traits>;
}

/** What each part of the suite gets. `py` and `lib`, which is subjects.py, are set by the time a test runs. */
export interface Subject extends Traits {
  py: any;
  lib: any;
}

export function spawnInFixtures(options = {}) {
  return spawn({ python, cwd: fixtures, ...options });
}
