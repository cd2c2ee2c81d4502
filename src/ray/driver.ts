import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../abort.js";
import { PythonError } from "../bridge/calls/errors.js";
import { Connection } from "../connection/connection.js";
import { installCommand } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { spawnProcess } from "../local/spawn.js";
import { DEFAULT_GRACE_PERIOD } from "../process/ending.js";
import { resolveInterpreter } from "../setup/interpreter.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { DEFAULT_START_TIMEOUT, resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import { startActor } from "./actor.js";
import type { RayOptions } from "./options.js";

interface Gateway {
  worker: StartedWorker;
  /** The name that the gateway serves. Each connection to it gets an actor. */
  name: string;
}

const RETRY_MS = 20;

function definedOf(variables: NodeJS.ProcessEnv = {}): Record<string, string> {
  return Object.fromEntries(
    Object.entries(variables).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])),
  );
}

/** One pool's job on a Ray cluster. A local worker, the gateway, is the job's driver and relays each actor's frames. */
export class RayDriver {
  readonly #size: number;
  readonly #ray: RayOptions;
  readonly #options: SpawnOptions & { cwd: string };
  readonly #address: string;
  readonly #resources: Record<string, number>;
  readonly #stopping = new AbortController();
  #gateway: Promise<Gateway> | undefined;
  #starts = 0;

  constructor(size: number, ray: RayOptions, options: SpawnOptions) {
    this.#size = size;
    this.#ray = { ...ray };
    this.#options = { ...options, cwd: resolveFolder(options.cwd), env: { ...options.env } };
    this.#address = ray.address ?? ({ ...process.env, ...options.env }.RAY_ADDRESS || "auto");
    this.#resources = { CPU: 1, ...ray.resources };
  }

  /** Asks Ray for an actor, whose process gets `variables`, and waits until it is ready for calls. */
  async start(variables: Record<string, string>): Promise<StartedWorker> {
    const {
      arrays,
      stderr,
      onLog,
      gracePeriod = DEFAULT_GRACE_PERIOD,
      startTimeout = DEFAULT_START_TIMEOUT,
    } = this.#options;
    // While a replacement waits for a node, only a pending call keeps Node alive.
    const isAwaited = this.#starts++ < this.#size;
    const gateway = await this.#dial();
    const limit = new AbortController();
    const expire = (): void => {
      const problem = `Ray did not start a worker with ${JSON.stringify(this.#resources)} within ${startTimeout} ms.`;
      const advice =
        "`ray status` shows whether others are using those resources. If it is just slow, raise startTimeout.";
      limit.abort(new TensorspanError("ERR_TIMEOUT", `${problem} ${advice}`));
    };
    const timer = startTimeout === Infinity ? undefined : setTimeout(expire, startTimeout).unref();
    const { signal } = this.#stopping;
    const stopListening = onAbort(signal, () => limit.abort(signal.reason));
    if (signal.aborted) limit.abort(signal.reason);
    try {
      return await startActor(gateway, {
        arrays,
        gracePeriod,
        stderr,
        onLog,
        variables,
        signal: limit.signal,
        isAwaited,
      });
    } finally {
      clearTimeout(timer);
      stopListening();
    }
  }

  /** Gives up on the workers that are starting. */
  interrupt(): void {
    this.#stopping.abort();
  }

  /** Ends the job, and so whatever is left of its actors. */
  async close(): Promise<void> {
    const gateway = await this.#gateway?.catch(() => undefined);
    await gateway?.worker.close();
  }

  /** Connects to the gateway. It starts one at first, and again if the gateway has died, as Ray's drivers do when they lose the cluster. */
  async #dial(): Promise<Connection> {
    for (;;) {
      this.#stopping.signal.throwIfAborted();
      const starting = (this.#gateway ??= this.#startGateway());
      const forget = (): void => {
        if (this.#gateway === starting) this.#gateway = undefined;
      };
      const { worker, name } = await starting.catch((error: unknown) => {
        forget();
        throw error;
      });
      const dialled = worker.calls.isOpen ? Connection.dial(name) : "absent";
      if (typeof dialled === "object" && "connection" in dialled) {
        if (dialled.pid === worker.pid) return dialled.connection;
        // Anyone may take a dead gateway's name.
        dialled.connection.close();
      }
      if (dialled === "busy") {
        await sleep(RETRY_MS);
      } else {
        forget();
        await worker.close();
        throw new TensorspanError("ERR_CONNECT", `The pool lost its connection to Ray at ${this.#address}.`);
      }
    }
  }

  async #startGateway(): Promise<Gateway> {
    const { cwd, env, startTimeout = DEFAULT_START_TIMEOUT } = this.#options;
    const { runtimeEnv = {}, waitForNodes } = this.#ray;
    const options = {
      ...this.#options,
      // Ray would fold the lines that several workers print alike into one.
      env: { RAY_USAGE_STATS_ENABLED: "0", RAY_DEDUP_LOGS: "0", ...env },
      sharedAllocator: false,
      onLog: undefined,
      // Ray's waits cannot be interrupted, and the gateway has nothing to save.
      gracePeriod: 0,
    };
    const worker = await spawnProcess(options, true);
    try {
      const size = waitForNodes ? 0 : this.#size;
      const args = [this.#address, this.#resources, size, cwd, runtimeEnv, definedOf(env)];
      const limits = { timeout: startTimeout, signal: this.#stopping.signal };
      return { worker, name: String(await worker.calls.call("tensorspan._ray.gateway:start", args, limits)) };
    } catch (error) {
      await worker.close();
      throw await this.#explain(error, startTimeout);
    }
  }

  async #explain(cause: unknown, timeout: number): Promise<unknown> {
    if (cause instanceof PythonError && /^ModuleNotFoundError: No module named 'ray['.]/.test(cause.message)) {
      const { python, packages, cwd, env } = this.#options;
      const interpreter = await resolveInterpreter({ python, packages, cwd, env });
      const problem = `${interpreter.path} (from ${interpreter.source}) lacks ray, whose version must be the cluster's.`;
      return new TensorspanError("ERR_MISSING_MODULE", `${problem} Run: ${installCommand(interpreter, ["ray"])}`);
    }
    if (!(cause instanceof TensorspanError) || cause.code !== "ERR_TIMEOUT") return cause;
    const problem = `Joining the Ray cluster at ${this.#address}, and shipping ${this.#options.cwd}, took over ${timeout} ms.`;
    return new TensorspanError("ERR_TIMEOUT", `${problem} Check that its head listens there, or raise startTimeout.`);
  }
}
