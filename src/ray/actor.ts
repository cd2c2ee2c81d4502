// A worker in a Ray actor, which Node reaches through the pool's gateway.
import { onAbort } from "../abort.js";
import { exitedReason, UNKNOWN_EXIT, WorkerExitedError } from "../bridge/calls/errors.js";
import { packShutdown } from "../bridge/messages.js";
import type { Connection } from "../connection/connection.js";
import { parseReport } from "../connection/report.js";
import { endLimitOf, endOnExit, type OwnedWorker, UNKNOWN_WORK } from "../process/ending.js";
import { RingTransport } from "../transport/ring.js";
import { type LifecycleOptions, openWorker, type StartedWorker } from "../worker/lifecycle.js";
import type { Supervisor } from "../worker/supervisor.js";
import { GatewayTransport } from "./transport.js";

export interface ActorOptions extends Omit<LifecycleOptions, "sharedAllocator"> {
  /** Environment variables for the actor's process. */
  variables: Record<string, string>;
  /** Gives up starting the actor, with the signal's reason. */
  signal: AbortSignal;
  /** Whether waiting for Ray to place the actor keeps Node alive. */
  isAwaited: boolean;
}

/** Completes a sentence that starts "The worker ended", from the `error` field of the gateway's report. */
function circumstanceOf(error: unknown): string {
  return typeof error === "string" ? ` (Ray says: ${error})` : " with the pool's connection to Ray";
}

/** While an actor ends, the gateway reports what it has yet to finish. The gateway hangs up once the actor has gone. */
function ownedActor(gateway: Connection, pid: number, gracePeriod: number | undefined): OwnedWorker {
  return {
    name: `Python worker ${pid} on Ray`,
    endLimit: endLimitOf(gracePeriod),
    askToEnd: () => gateway.sendControl(packShutdown()),
    pollEnd: () => gateway.hasEnded(),
    unfinished: () => gateway.unfinished() ?? UNKNOWN_WORK,
    kill: () => gateway.hangUp(),
  };
}

/** Asks the gateway for an actor, and waits until Ray has placed it. */
async function requestActor(
  gateway: Connection,
  { variables, isAwaited, gracePeriod }: ActorOptions,
): Promise<Supervisor & { killable: OwnedWorker }> {
  // The gateway is of this release, and greets only once it has the actor.
  gateway.offerChannels();
  gateway.sendControl(Buffer.from(JSON.stringify(variables)));
  gateway.keepAlive(isAwaited);
  const { pid, error } = parseReport((await gateway.greeting) ?? "");
  if (typeof pid !== "number" || gateway.hasEnded()) {
    throw new WorkerExitedError(UNKNOWN_EXIT, ` while starting${circumstanceOf(error)}`);
  }
  return {
    pid,
    transport: new GatewayTransport(new RingTransport(gateway)),
    status: gateway,
    isStatusStale: true,
    subject: "worker",
    killable: ownedActor(gateway, pid, gracePeriod),
    gone: gateway.ended.then(
      (report) => (killReason) => exitedReason(UNKNOWN_EXIT, killReason || circumstanceOf(report.error)),
    ),
    keepAlive: (isNeeded) => gateway.keepAlive(isNeeded),
    installCommand: (packages) => `ray: { runtimeEnv: { pip: ${JSON.stringify(packages)} } }, or pip on every node`,
    isStopped: () => gateway.latestReport().stopped === true,
    cleanUp: () => gateway.close(),
  };
}

/** Has the gateway start an actor, which lives as long as the connection `gateway` lasts. */
export async function startActor(gateway: Connection, options: ActorOptions): Promise<StartedWorker> {
  const { signal } = options;
  const stopListening = onAbort(signal, () => gateway.hangUp());
  try {
    signal.throwIfAborted();
    const supervisor = await requestActor(gateway, options);
    const worker = await openWorker(supervisor, { ...options, sharedAllocator: false });
    void gateway.ended.then(endOnExit(supervisor.killable));
    return worker;
  } catch (error) {
    gateway.close();
    throw signal.aborted ? signal.reason : error;
  } finally {
    stopListening();
  }
}
