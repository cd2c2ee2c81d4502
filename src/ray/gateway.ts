// A local worker that is the driver of one job on a Ray cluster, and relays each actor's frames.
import { PythonError } from "../bridge/calls/errors.js";
import { installCommand } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { spawnProcess } from "../local/spawn.js";
import { resolveInterpreter } from "../setup/interpreter.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { DEFAULT_START_TIMEOUT, type SpawnOptions } from "../worker/spawn-options.js";

export interface Gateway {
  readonly worker: StartedWorker;
  /** The name that the gateway serves. Each connection to it gets an actor. */
  readonly name: string;
  /** Where another driver can join the same cluster. */
  readonly address: string;
  /** How many of the job's actors have been asked for, and have not gone. */
  actors: number;
}

export interface Job {
  address: string;
  /** The jobs of one pool share a namespace, so that their actors can pass objects to each other. */
  namespace: string;
  resources: Record<string, number>;
  runtimeEnv: object;
  options: SpawnOptions & { cwd: string };
  signal: AbortSignal;
}

function definedOf(variables: NodeJS.ProcessEnv = {}): Record<string, string> {
  return Object.fromEntries(
    Object.entries(variables).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])),
  );
}

async function explain(cause: unknown, { address, options }: Job, timeout: number): Promise<unknown> {
  const { python, packages, cwd, env } = options;
  if (cause instanceof PythonError && /^ModuleNotFoundError: No module named 'ray['.]/.test(cause.message)) {
    const interpreter = await resolveInterpreter({ python, packages, cwd, env });
    const problem = `${interpreter.path} (from ${interpreter.source}) lacks ray, whose version must be the cluster's.`;
    return new TensorspanError("ERR_MISSING_MODULE", `${problem} Run: ${installCommand(interpreter, ["ray"])}`);
  }
  if (!(cause instanceof TensorspanError) || cause.code !== "ERR_TIMEOUT") return cause;
  const problem = `Joining the Ray cluster at ${address}, and shipping ${cwd}, took over ${timeout} ms.`;
  return new TensorspanError("ERR_TIMEOUT", `${problem} Check that its head listens there, or raise startTimeout.`);
}

/** Joins the cluster, and ships the pool's folder as it is now. The nodes must have room for `size` workers. */
export async function startGateway(job: Job, size: number): Promise<Gateway> {
  const { cwd, env, startTimeout = DEFAULT_START_TIMEOUT } = job.options;
  const options = {
    ...job.options,
    // Ray would fold the lines that several workers print alike into one.
    env: { RAY_USAGE_STATS_ENABLED: "0", RAY_DEDUP_LOGS: "0", ...env },
    sharedAllocator: false,
    // Ray's waits cannot be interrupted, and the gateway has nothing to save.
    gracePeriod: 0,
    onLog: undefined,
  };
  const worker = await spawnProcess(options, true);
  try {
    const args = [job.address, job.namespace, job.resources, size, cwd, job.runtimeEnv, definedOf(env)];
    const limits = { timeout: startTimeout, signal: job.signal };
    // The Python function promises this shape.
    const [name, address] = (await worker.calls.call("tensorspan._ray.gateway:start", args, limits)) as [
      string,
      string,
    ];
    return { worker, name, address, actors: 0 };
  } catch (error) {
    await worker.close();
    throw await explain(error, job, startTimeout);
  }
}
