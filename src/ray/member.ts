import { onAbort } from "../abort.js";
import { openRing } from "../bridge/connect.js";
import { ControlSocket } from "../bridge/control-socket.js";
import { closedEnding, consequence, UNKNOWN_EXIT, WorkerExitedError } from "../bridge/errors.js";
import type { ArrayLibrary } from "../bridge/options.js";
import { Control } from "../protocol.js";
import { Session } from "../bridge/session.js";
import { PythonWorker } from "../bridge/worker.js";
import type { Dialled } from "../native/bridge.js";
import { endLimitOf, endOnExit, limitEnd, type OwnedWorker, UNKNOWN_WORK } from "../process/ending.js";
import type { OutputTarget } from "../process/output.js";
import { pack } from "../values/msgpack.js";
import { GatewayTransport } from "./transport.js";

export interface MemberOptions {
  arrays: ArrayLibrary;
  gracePeriod: number;
  stderr: OutputTarget;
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

/** An ending actor's gateway reports what it has yet to finish, and hangs up once it has gone. */
function actorBehind(control: ControlSocket, pid: number, gracePeriod: number): OwnedWorker {
  return {
    name: `Python worker ${pid} on Ray`,
    endLimit: endLimitOf(gracePeriod),
    askToEnd: () => control.send(pack([Control.shutdown])),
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

/** Has the gateway at the other end of `gateway` start an actor, which lives as long as that socket. */
export async function startMember(gateway: Dialled, options: MemberOptions): Promise<PythonWorker> {
  const { arrays, gracePeriod, stderr, variables, signal, isAwaited } = options;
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
    const actor = actorBehind(control, pid, gracePeriod);
    void ended.then(endOnExit(actor));
    let ending: Promise<void> | undefined;
    return new PythonWorker(started, pid, () => {
      started.shutDown(closedEnding("worker"));
      control.ref();
      return (ending ??= limitEnd(actor, ended, stderr));
    });
  } catch (error) {
    control.close();
    await control.closed;
    throw signal.aborted ? signal.reason : error;
  } finally {
    stopListening();
  }
}
