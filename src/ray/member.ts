import { onAbort } from "../abort.js";
import { openRing } from "../bridge/connect.js";
import { ControlSocket } from "../bridge/control-socket.js";
import { closedEnding, consequence, UNKNOWN_EXIT, WorkerExitedError } from "../bridge/errors.js";
import type { ArrayLibrary } from "../bridge/options.js";
import { Session } from "../bridge/session.js";
import { PythonWorker } from "../bridge/worker.js";
import type { Dialled } from "../native/bridge.js";
import { GatewayTransport } from "./transport.js";

export interface MemberOptions {
  arrays: ArrayLibrary;
  gracePeriod: number;
  /** For the actor's process. */
  variables: Record<string, string>;
  /** Gives up starting, with its reason. */
  signal: AbortSignal;
  /** Whether waiting for Ray to place the actor keeps Node alive. */
  isAwaited: boolean;
}

function reasonOf(error: unknown): string {
  return typeof error === "string" ? ` (Ray says: ${error})` : " with the pool's connection to Ray";
}

/** Has the gateway at the other end of `gateway` start an actor, which lives as long as that socket. */
export async function startMember(gateway: Dialled, options: MemberOptions): Promise<PythonWorker> {
  const { arrays, gracePeriod, variables, signal, isAwaited } = options;
  const control = new ControlSocket(gateway.fd);
  const stopListening = onAbort(signal, () => control.close());
  let killReason = "";
  const kill = (reason: string): void => {
    killReason ||= reason;
    control.close();
  };
  try {
    signal.throwIfAborted();
    const [ring, part] = openRing(gateway, control);
    // oxlint-disable-next-line prefer-const -- the socket may close before there is one
    let session: Session | undefined;
    const ended = control.closed.then(({ error }) => {
      if (!session) ring.close();
      session?.close(
        (call, wasPending) =>
          new WorkerExitedError(UNKNOWN_EXIT, `${killReason || reasonOf(error)}, ${consequence(call, wasPending)}`),
      );
      return part();
    });
    control.send(Buffer.from(JSON.stringify(variables)));
    if (!isAwaited) control.unref();
    const { pid, error } = (await control.greeting) ?? {};
    if (typeof pid !== "number" || !control.isOpen) {
      throw new WorkerExitedError(UNKNOWN_EXIT, ` while starting${reasonOf(error)}`);
    }

    const started = new Session(new GatewayTransport(ring), {
      gracePeriod,
      kill,
      flushOutput: () => {},
      installCommand: (packages) => `ray: { runtimeEnv: { pip: ${JSON.stringify(packages)} } }, or pip on every node`,
    });
    session = started;
    await started.greet(arrays, false);
    control.unref();
    return new PythonWorker(started, pid, async () => {
      started.shutDown(closedEnding("worker"));
      // It also keeps Node alive until the actor has gone.
      const timer = setTimeout(() => control.close(), Math.min(Math.max(gracePeriod, 1000), 2 ** 31 - 1));
      await ended;
      clearTimeout(timer);
    });
  } catch (error) {
    control.close();
    await control.closed;
    throw signal.aborted ? signal.reason : error;
  } finally {
    stopListening();
  }
}
