import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../abort.js";
import { Connection } from "../connection/connection.js";
import { TensorspanError } from "../errors.js";
import { DEFAULT_GRACE_PERIOD } from "../process/ending.js";
import type { StartedWorker } from "../worker/lifecycle.js";
import { DEFAULT_START_TIMEOUT, resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import { startActor } from "./actor.js";
import { type Gateway, type Job, startGateway } from "./gateway.js";
import type { RayOptions } from "./options.js";

const RETRY_MS = 20;

/** One pool's actors on a Ray cluster. A job's code is shipped once, so each reload has a job and a gateway of its own. */
export class RayDriver {
  readonly #size: number;
  readonly #waitsForNodes: boolean;
  readonly #job: Job;
  readonly #stopping = new AbortController();
  /** The gateway that new actors come from. */
  #gateway: Promise<Gateway> | undefined;
  /** Every gateway that is starting or running. */
  readonly #gateways = new Set<Promise<Gateway>>();
  /** The gateway that started the cluster, with the address `"local"`. The cluster ends with it. */
  #founder: Gateway | undefined;
  #starts = 0;

  constructor(size: number, ray: RayOptions, options: SpawnOptions) {
    this.#size = size;
    this.#waitsForNodes = ray.waitForNodes ?? false;
    this.#job = {
      address: ray.address ?? ({ ...process.env, ...options.env }.RAY_ADDRESS || "auto"),
      namespace: `tensorspan-${randomUUID()}`,
      resources: { CPU: 1, ...ray.resources },
      runtimeEnv: ray.runtimeEnv ?? {},
      options: { ...options, cwd: resolveFolder(options.cwd), env: { ...options.env } },
      signal: this.#stopping.signal,
    };
  }

  /** Asks Ray for an actor, whose process gets `variables`, and waits until it is ready for calls. */
  async start(variables: Record<string, string>): Promise<StartedWorker> {
    const {
      arrays,
      stderr,
      onLog,
      gracePeriod = DEFAULT_GRACE_PERIOD,
      startTimeout = DEFAULT_START_TIMEOUT,
    } = this.#job.options;
    // While a replacement waits for a node, only a pending call keeps Node alive.
    const isAwaited = this.#starts++ < this.#size;
    const [gateway, connection] = await this.#dial();
    void connection.ended.then(() => {
      gateway.actors--;
      return this.#closeUnused();
    });
    const limit = new AbortController();
    const expire = (): void => {
      const problem = `Ray did not start a worker with ${JSON.stringify(this.#job.resources)} within ${startTimeout} ms.`;
      const advice =
        "`ray status` shows whether others are using those resources. If it is just slow, raise startTimeout.";
      limit.abort(new TensorspanError("ERR_TIMEOUT", `${problem} ${advice}`));
    };
    const timer = startTimeout === Infinity ? undefined : setTimeout(expire, startTimeout).unref();
    const { signal } = this.#stopping;
    const stopListening = onAbort(signal, () => limit.abort(signal.reason));
    if (signal.aborted) limit.abort(signal.reason);
    try {
      return await startActor(connection, {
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

  /** Ships the folder again, for the actors that start from now on. */
  async refresh(): Promise<void> {
    const starting = this.#startGateway(0);
    await starting;
    this.#gateway = starting;
    await this.#closeUnused();
  }

  /** Whether some node has the resources for one more actor free now, or the cluster grows on demand. */
  async hasRoom(): Promise<boolean> {
    return this.#waitsForNodes || (await this.#ask("has_room", [this.#job.resources])) === true;
  }

  async checkSize(size: number): Promise<void> {
    if (!this.#waitsForNodes) await this.#ask("check_capacity", [this.#job.resources, size]);
  }

  /** Gives up on the workers that are starting. */
  interrupt(): void {
    this.#stopping.abort();
  }

  /** Ends the jobs, and so whatever is left of their actors. */
  async close(): Promise<void> {
    for (const starting of [...this.#gateways].toReversed())
      await (await starting.catch(() => undefined))?.worker.close();
  }

  async #ask(name: string, args: unknown[]): Promise<unknown> {
    const { worker } = await this.#current();
    return await worker.calls.call(`tensorspan._ray.cluster:${name}`, args, { signal: this.#stopping.signal });
  }

  /** Starts a gateway at first, and again if it has died, as Ray's drivers do when they lose the cluster. */
  async #current(): Promise<Gateway> {
    this.#stopping.signal.throwIfAborted();
    const starting = (this.#gateway ??= this.#startGateway(this.#waitsForNodes ? 0 : this.#size));
    let gateway: Gateway | undefined;
    try {
      gateway = await starting;
    } finally {
      if (!gateway?.worker.calls.isOpen && this.#gateway === starting) this.#gateway = undefined;
    }
    if (gateway.worker.calls.isOpen) return gateway;
    throw this.#lostConnection();
  }

  /** Connects to the current gateway, and counts the actor that the connection will get. */
  async #dial(): Promise<[Gateway, Connection]> {
    for (;;) {
      const gateway = await this.#current();
      const dialled = Connection.dial(gateway.name);
      if (typeof dialled === "object" && "connection" in dialled) {
        if (dialled.pid === gateway.worker.pid) {
          gateway.actors++;
          return [gateway, dialled.connection];
        }
        // Anyone may take a dead gateway's name.
        dialled.connection.close();
      }
      if (dialled !== "busy") {
        if ((await this.#gateway?.catch(() => undefined)) === gateway) this.#gateway = undefined;
        await gateway.worker.close();
        throw this.#lostConnection();
      }
      await sleep(RETRY_MS);
    }
  }

  #lostConnection(): TensorspanError {
    return new TensorspanError("ERR_CONNECT", `The pool lost its connection to Ray at ${this.#job.address}.`);
  }

  #startGateway(size: number): Promise<Gateway> {
    const address = this.#founder?.worker.calls.isOpen ? this.#founder.address : this.#job.address;
    const starting = startGateway({ ...this.#job, address }, size);
    this.#gateways.add(starting);
    const forget = (): void => void this.#gateways.delete(starting);
    starting.then((gateway) => {
      if (address === "local") this.#founder = gateway;
      void gateway.worker.calls.ended.then(() => gateway.worker.close()).then(forget);
    }, forget);
    return starting;
  }

  /** Closes the gateways that are older than the current one, and have no actor left. */
  async #closeUnused(): Promise<void> {
    const all = [...this.#gateways];
    for (const starting of all.slice(0, this.#gateway ? Math.max(0, all.indexOf(this.#gateway)) : 0)) {
      const gateway = await starting.catch(() => undefined);
      if (gateway?.actors === 0 && gateway !== this.#founder) await gateway.worker.close();
    }
  }
}
