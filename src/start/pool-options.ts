import { availableParallelism } from "node:os";
import { checkCount, checkFlag, checkOptions, invalidArgument } from "../arguments.js";
import { checkDelay } from "../bridge/calls/options.js";
import { TensorspanError } from "../errors.js";
import { checkMemoryLimit } from "../pool/memory.js";
import { checkSize, type PoolSettings, type WorkerSource } from "../pool/settings.js";
import { PreloadedWorkers, type VariablesOf } from "../preload/worker-source.js";
import { DEFAULT_GRACE_PERIOD } from "../process/ending.js";
import { checkPyodideOptions } from "../pyodide/options.js";
import { checkRayOptions, type RayOptions } from "../ray/options.js";
import { rayWorkerSource } from "../ray/worker-source.js";
import type { PythonWorker } from "../worker/python-worker.js";
import { resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import { checkSpawnOptions, SPAWN_OPTIONS, spawnWorker } from "./spawn.js";

export interface PoolOptions extends SpawnOptions {
  /** How many workers. The default is the number of cores. */
  size?: number | undefined;
  /** Runs for each worker, replacements included, before it gets a call. `index` is from 0 to `size - 1`. */
  setup?: ((py: PythonWorker, index: number, size: number) => unknown) | undefined;
  /** Modules, such as `"torch"` or `"./model.py"`, that a template process imports once. Each worker is forked from it. */
  preload?: readonly string[] | undefined;
  /** Threads for each worker's numerical libraries, or a list that the workers take in turn. By default they share out the cores. */
  threads?: number | readonly number[] | undefined;
  /** Values of `CUDA_VISIBLE_DEVICES`, which the workers take in turn. */
  cudaVisibleDevices?: readonly (number | string)[] | undefined;
  /** How many calls a worker has at once. Only `async def` calls gain from more than the default, 1. */
  concurrency?: number | undefined;
  /** How many calls may wait. One more rejects with `ERR_QUEUE_FULL`. The default is 10,000. */
  maxQueue?: number | undefined;
  /** A worker is replaced after this many calls. */
  maxCalls?: number | undefined;
  /** A worker is replaced when a call leaves it with more bytes than this that no other process shares. */
  maxMemory?: number | undefined;
  /** How many times in a row a worker is restarted without starting a call. The default is 10. */
  maxRestarts?: number | undefined;
  /** Milliseconds before the second restart in a row, which double for each further one. The default is 100. */
  restartDelay?: number | undefined;
  /** `"all"` replaces every worker when one dies, as `torch.distributed` needs. The default is `"one"`. */
  restart?: "one" | "all" | undefined;
  /** False ends a worker that is reloaded or recycled before its successor starts, where there is no room for both. */
  overlap?: boolean | undefined;
  /** Runs the workers as actors on a Ray cluster, to which `cwd` is shipped. */
  ray?: RayOptions | undefined;
}

const OPTIONS = [
  "size",
  "setup",
  "preload",
  "threads",
  "cudaVisibleDevices",
  "concurrency",
  "maxQueue",
  "maxCalls",
  "maxMemory",
  "maxRestarts",
  "restartDelay",
  "restart",
  "overlap",
  "ray",
  ...SPAWN_OPTIONS,
];
const THREAD_VARIABLES = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS"];

function readThreads(threads: PoolOptions["threads"]): number[] | undefined {
  if (threads === undefined) return undefined;
  const counts = [threads].flat();
  if (counts.length > 0 && counts.every((count) => Number.isSafeInteger(count) && count > 0)) return counts;
  throw invalidArgument("threads", "a whole number of at least 1, or a list of them", threads);
}

function isDevice(device: unknown): boolean {
  return typeof device === "string" ? !device.includes("\0") : Number.isSafeInteger(device);
}

function readDevices(devices: PoolOptions["cudaVisibleDevices"]): string[] | undefined {
  if (devices === undefined) return undefined;
  if (Array.isArray(devices) && devices.length > 0 && devices.every(isDevice)) return devices.map(String);
  throw invalidArgument("cudaVisibleDevices", 'a list such as [0, 1] or ["0,1", "2,3"]', devices);
}

function readPreload(preload: PoolOptions["preload"] = []): string[] {
  const modules: unknown[] = Array.isArray(preload) ? Array.from(preload) : [undefined];
  if (modules.every((name): name is string => typeof name === "string" && name !== "")) return modules;
  throw invalidArgument("preload", 'a list of modules, such as ["torch", "./model.py"]', preload);
}

function localWorkers({ preload, threads, cudaVisibleDevices, ...options }: PoolOptions): WorkerSource {
  checkSpawnOptions(options);
  const counts = readThreads(threads);
  const devices = readDevices(cudaVisibleDevices);
  // A replacement starts where the first worker did, wherever Node has moved since.
  const cwd = resolveFolder(options.cwd);
  const given = { ...options.env };
  const inherited = { ...process.env, ...given };
  // The other libraries follow OpenMP's variable where their own is unset.
  const unset = inherited.OMP_NUM_THREADS ? [] : THREAD_VARIABLES.filter((name) => !inherited[name]);
  const variablesOf: VariablesOf = (index, size) => {
    const share = Math.max(1, Math.floor(availableParallelism() / size));
    const count = String(counts?.[index % counts.length] ?? share);
    const variables = Object.fromEntries((counts ? THREAD_VARIABLES : unset).map((name) => [name, count]));
    return devices ? { ...variables, CUDA_VISIBLE_DEVICES: devices[index % devices.length]! } : variables;
  };
  const modules = readPreload(preload);
  if (modules.length > 0) return new PreloadedWorkers(modules, { ...options, cwd, env: given }, variablesOf);
  return { start: (index, size) => spawnWorker({ ...options, cwd, env: { ...given, ...variablesOf(index, size) } }) };
}

function rayWorkers(size: number, ray: RayOptions, { threads, ...options }: PoolOptions): WorkerSource {
  checkRayOptions(ray);
  const counts = readThreads(threads);
  const { preload, cudaVisibleDevices, maxMemory, ...rest } = options;
  const refusal =
    (preload !== undefined && "preload, since Ray starts each actor's process itself. Import the modules in setup") ||
    (cudaVisibleDevices !== undefined && "cudaVisibleDevices, since Ray assigns GPUs. Set ray.resources.GPU") ||
    (maxMemory !== Infinity && "maxMemory, since Ray watches its nodes' memory. Use maxCalls") ||
    ("runtime" in rest && rest.runtime === "pyodide" && "Pyodide");
  if (refusal) throw new TensorspanError("ERR_UNSUPPORTED", `A pool on Ray cannot use ${refusal}.`);
  checkSpawnOptions(rest);
  return rayWorkerSource(size, ray, rest, (index) => {
    // Without these variables, Ray gives each worker as many threads as it has reserved CPUs.
    const count = counts?.[index % counts.length];
    return count ? Object.fromEntries(THREAD_VARIABLES.map((name) => [name, String(count)])) : {};
  });
}

function checkRestart(restart: unknown, { maxCalls = Infinity, maxMemory = Infinity, overlap }: PoolOptions): void {
  if (restart === "one") return;
  if (restart !== "all") throw invalidArgument("restart", '"one" or "all"', restart);
  const option = (maxCalls < Infinity && "maxCalls") || (maxMemory < Infinity && "maxMemory") || (overlap && "overlap");
  if (!option) return;
  const message = `Cannot use ${option} with restart: "all", whose workers end together before any starts. Use reload().`;
  throw new TensorspanError("ERR_UNSUPPORTED", message);
}

/** Checks the options of `pool`, fills in their defaults, and chooses where the workers come from. */
export function readSettings(options: PoolOptions): PoolSettings {
  checkOptions("options", options, OPTIONS);
  if (options.runtime === "pyodide") checkPyodideOptions(options);
  const {
    size = availableParallelism(),
    setup,
    concurrency = 1,
    maxQueue = 10_000,
    maxCalls = Infinity,
    maxMemory = Infinity,
    maxRestarts = 10,
    restartDelay = 100,
    restart = "one",
    overlap: mayOverlap,
    ray,
    // A pool can replace a worker, so by default it kills one that a cancelled call holds up.
    gracePeriod = DEFAULT_GRACE_PERIOD,
    ...others
  } = options;
  const rest = { ...others, gracePeriod };
  checkSize(size);
  if (setup !== undefined && typeof setup !== "function") throw invalidArgument("setup", "a function", setup);
  checkCount("concurrency", concurrency, 1);
  checkCount("maxQueue", maxQueue, 0);
  checkCount("maxCalls", maxCalls, 1);
  if (typeof maxMemory !== "number" || !(maxMemory > 0)) {
    throw invalidArgument("maxMemory", "a number of bytes above 0", maxMemory);
  }
  checkMemoryLimit(maxMemory);
  checkCount("maxRestarts", maxRestarts, 0);
  checkDelay("restartDelay", restartDelay);
  checkRestart(restart, options);
  const overlap = checkFlag("overlap", mayOverlap, restart === "one");
  const source = ray === undefined ? localWorkers(rest) : rayWorkers(size, ray, { ...rest, maxMemory });
  return {
    source,
    size,
    setup,
    concurrency,
    maxQueue,
    maxCalls,
    maxMemory,
    maxRestarts,
    restartDelay,
    restart,
    overlap,
    gracePeriod,
  };
}
