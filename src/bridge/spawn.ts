import { invalidArgument } from "../arguments.js";
import { installCommand, type Interpreter } from "../environment/index.js";
import { addon } from "../native/addon.js";
import { endLimitOf, limitEnd } from "../process/ending.js";
import { watchLingering } from "../process/lingering.js";
import { WorkerProcess } from "../process/worker-process.js";
import { resolveInterpreter } from "../setup/interpreter.js";
import { pack } from "../values/msgpack.js";
import { ControlSocket } from "./control-socket.js";
import { closedEnding, consequence, WorkerExitedError } from "./errors.js";
import { Control } from "../protocol.js";
import { RingTransport } from "./ring.js";
import { Session } from "./session.js";
import { resolveFolder, type SpawnOptions } from "./spawn-options.js";
import { limitStart, readReport } from "./startup.js";
import type { Transport } from "./transport.js";
import { PythonWorker } from "./worker.js";
import { checkMainThread, ZeromqTransport } from "./zeromq.js";

function wantsRing(transport: unknown): boolean {
  const choice = transport ?? (process.env.TENSORSPAN_TRANSPORT || "ring");
  if (choice === "ring" || choice === "zeromq") return choice === "ring";
  throw invalidArgument(transport === undefined ? "TENSORSPAN_TRANSPORT" : "transport", '"ring" or "zeromq"', choice);
}

async function connect(child: WorkerProcess, interpreter: Interpreter): Promise<Transport> {
  // ZeroMQ loads while Python starts.
  const [zeromq, line] = await Promise.all([child.ring ? undefined : import("zeromq"), child.report.first]);
  if (line === undefined) {
    throw new WorkerExitedError(
      await child.exited,
      ` while starting with ${interpreter.path} (from ${interpreter.source})`,
    );
  }
  const address = readReport(line, interpreter);
  if (zeromq) {
    const addresses = { calls: address("calls"), replies: address("replies"), control: address("control") };
    return new ZeromqTransport(zeromq, child.link, addresses);
  }
  const control = new ControlSocket(child.ring!.control);
  control.unref();
  return new RingTransport(child.link, child.ring!.bell, control);
}

/** Ties a session to the life of its process. Returns the session and the function that closes both. */
function supervise(
  child: WorkerProcess,
  transport: Transport,
  interpreter: Interpreter,
  { gracePeriod = Infinity, stderr = process.stderr }: SpawnOptions,
): [Session, () => Promise<void>] {
  let killReason = "";
  const session = new Session(transport, {
    gracePeriod,
    flushOutput: () => child.flushOutput(),
    installCommand: (packages) => installCommand(interpreter, packages),
    kill(reason) {
      killReason ||= reason;
      child.keepAlive(true);
      child.kill();
    },
  });
  let hasEnded = false;
  const ended = child.exited.then((exit) => {
    hasEnded = true;
    session.close((call, wasPending) => new WorkerExitedError(exit, `${killReason}, ${consequence(call, wasPending)}`));
    return addon.closeLink(child.link);
  });

  async function awaitEnd(): Promise<void> {
    child.keepAlive(true);
    await limitEnd(child, Promise.race([ended, watchLingering(child)]), stderr);
    if (hasEnded) return;
    child.flushOutput();
    child.keepAlive(false);
  }
  let ending: Promise<void> | undefined;
  const expectEnd = (): Promise<void> => (ending ??= awaitEnd());
  // A worker that stops serving by itself has calls to reject, so Node must stay to see it go.
  child.report.onEnding = () => void expectEnd();
  if (transport instanceof RingTransport) transport.onHangUp = () => void expectEnd();
  child.allowOrderlyEnd(() => transport.sendControl(pack([Control.shutdown])));

  function close(): Promise<void> {
    session.shutDown(closedEnding("worker"));
    return expectEnd();
  }
  return [session, close];
}

/** Waits until the process is ready for calls. When that fails, nothing of it is left. */
async function attach(child: WorkerProcess, interpreter: Interpreter, options: SpawnOptions): Promise<PythonWorker> {
  const { arrays = "numpy", sharedAllocator = true } = options;
  let transport: Transport | undefined;
  let session: Session;
  let close: () => Promise<void>;
  try {
    transport = await connect(child, interpreter);
    // A session allocates, which fails when shared memory is full or misconfigured.
    [session, close] = supervise(child, transport, interpreter, options);
  } catch (error) {
    if (transport) transport.close();
    else for (const fd of Object.values(child.ring ?? {})) addon.closeDescriptor(fd);
    child.kill();
    await child.exited.catch(() => {});
    addon.closeLink(child.link);
    throw error;
  }
  try {
    await session.greet(arrays, sharedAllocator);
  } catch (error) {
    await close();
    throw error;
  }
  if (session.isOpen) child.keepAlive(false);
  return new PythonWorker(session, child.pid, close);
}

/** Starts a worker in a process of its own. `options` have been checked. A gateway serves a pool's workers on Ray. */
export async function spawnProcess(options: SpawnOptions, isGateway = false): Promise<PythonWorker> {
  const { python, packages, env, startTimeout = 60_000 } = options;
  const usesRing = wantsRing(options.transport);
  if (!usesRing) checkMainThread('Use transport: "ring", or spawn from the main thread.');
  const cwd = resolveFolder(options.cwd);
  const interpreter = await resolveInterpreter({ python, packages, cwd, env });
  const { stdout = process.stdout, stderr = process.stderr } = options;
  const endLimit = endLimitOf(options.gracePeriod);
  const child = new WorkerProcess(interpreter, { cwd, env, stdout, stderr, usesRing, endLimit, isGateway });
  return await limitStart(attach(child, interpreter, options), child, interpreter, startTimeout);
}
