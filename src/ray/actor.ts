// A worker in a Ray actor, which Node reaches through the pool's gateway.
import { onAbort } from "../abort.js";
import { exitedReason, UNKNOWN_EXIT, WorkerExitedError } from "../bridge/calls/errors.js";
import { packShutdown } from "../bridge/messages.js";
import type { Dialled } from "../native/bridge.js";
import { endLimitOf, endOnExit, type OwnedWorker, UNKNOWN_WORK } from "../process/ending.js";
import { ControlSocket } from "../transport/control-socket.js";
import { openRing } from "../transport/open-ring.js";
import { TensorStatus } from "../transport/tensor-status.js";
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
function ownedActor(control: ControlSocket, pid: number, gracePeriod: number | undefined): OwnedWorker {
  return {
    name: `Python worker ${pid} on Ray`,
    endLimit: endLimitOf(gracePeriod),
    askToEnd: () => control.send(packShutdown()),
    pollEnd() {
      control.readNow();
      return !control.isOpen;
    },
    unfinished() {
      const { unfinished } = control.lastReport;
      return typeof unfinished === "string" ? unfinished : UNKNOWN_WORK;
    },
    kill: () => control.close(),
  };
}

/** Asks the gateway for an actor, and waits until Ray has placed it. When that fails, the ring is closed. */
async function requestActor(
  gateway: Dialled,
  control: ControlSocket,
  { variables, isAwaited, gracePeriod }: ActorOptions,
): Promise<Supervisor & { killable: OwnedWorker }> {
  const [ring, closeLink] = openRing(gateway, control);
  control.send(Buffer.from(JSON.stringify(variables)));
  control.keepAlive(isAwaited);
  const { pid, error } = (await control.greeting) ?? {};
  if (typeof pid !== "number" || !control.isOpen) {
    ring.close();
    closeLink();
    throw new WorkerExitedError(UNKNOWN_EXIT, ` while starting${circumstanceOf(error)}`);
  }
  return {
    pid,
    transport: new GatewayTransport(ring),
    subject: "worker",
    killable: ownedActor(control, pid, gracePeriod),
    gone: control.closed.then(
      (report) => (killReason) => exitedReason(UNKNOWN_EXIT, killReason || circumstanceOf(report.error)),
    ),
    openStatus: () => new TensorStatus(),
    keepAlive: (isNeeded) => control.keepAlive(isNeeded),
    installCommand: (packages) => `ray: { runtimeEnv: { pip: ${JSON.stringify(packages)} } }, or pip on every node`,
    cleanUp: closeLink,
  };
}

/** Has the gateway start an actor, which lives as long as the socket `gateway` stays open. */
export async function startActor(gateway: Dialled, options: ActorOptions): Promise<StartedWorker> {
  const { signal } = options;
  const control = new ControlSocket(gateway.fd);
  const stopListening = onAbort(signal, () => control.close());
  try {
    signal.throwIfAborted();
    const supervisor = await requestActor(gateway, control, options);
    const worker = await openWorker(supervisor, { ...options, sharedAllocator: false });
    void control.closed.then(endOnExit(supervisor.killable));
    return worker;
  } catch (error) {
    control.close();
    await control.closed;
    throw signal.aborted ? signal.reason : error;
  } finally {
    stopListening();
  }
}
