// A worker in a child process.
import { invalidArgument } from "../arguments.js";
import { exitedReason, WorkerExitedError } from "../bridge/calls/errors.js";
import { packShutdown } from "../bridge/messages.js";
import type { Transport } from "../bridge/transport.js";
import { installCommand, type Interpreter } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { endLimitOf } from "../process/ending.js";
import { watchLingering } from "../process/lingering.js";
import { WorkerProcess } from "../process/worker-process.js";
import { resolveInterpreter } from "../setup/interpreter.js";
import { RingTransport } from "../transport/ring.js";
import { checkMainThread, ZeromqTransport } from "../transport/zeromq.js";
import { loadPackr } from "../values/msgpack.js";
import { openWorker, type StartedWorker } from "../worker/lifecycle.js";
import { DEFAULT_START_TIMEOUT, resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import { limitStart } from "../worker/start-limit.js";
import type { Supervisor } from "../worker/supervisor.js";
import { readReport } from "./start-report.js";

function chooseTransport(transport: unknown): "ring" | "zeromq" {
  const choice = transport ?? (process.env.TENSORSPAN_TRANSPORT || "ring");
  if (choice === "ring" || choice === "zeromq") return choice;
  throw invalidArgument(transport === undefined ? "TENSORSPAN_TRANSPORT" : "transport", '"ring" or "zeromq"', choice);
}

async function openTransport(child: WorkerProcess, interpreter: Interpreter): Promise<Transport> {
  // The libraries load while Python starts.
  loadPackr();
  const { connection } = child;
  const [zeromq, line] = await Promise.all([child.usesRing ? undefined : import("zeromq"), connection.greeting]);
  if (line === undefined) {
    throw new WorkerExitedError(
      await child.exited,
      ` while starting with ${interpreter.path} (from ${interpreter.source})`,
    );
  }
  const address = readReport(line, interpreter);
  connection.offerChannels();
  if (!zeromq) return new RingTransport(connection);
  return new ZeromqTransport(zeromq, connection, { calls: address("calls"), replies: address("replies") });
}

function superviseProcess(child: WorkerProcess, transport: Transport, interpreter: Interpreter): Supervisor {
  return {
    pid: child.pid,
    transport,
    subject: "worker",
    killable: child,
    gone: child.exited.then((exit) => (killReason) => exitedReason(exit, killReason)),
    status: child.connection,
    keepAlive: (isNeeded) => child.keepAlive(isNeeded),
    installCommand: (packages) => installCommand(interpreter, packages),
    cleanUp: () => child.connection.close(),
    flushOutput: () => child.flushOutput(),
    onEnding(listener) {
      child.connection.onLaterNews = listener;
      if (child.connection.hasEnded()) listener();
    },
    watchLingering: () => watchLingering(child),
  };
}

/** Waits until the process is ready for calls. When that fails, nothing of the process is left. */
async function awaitReady(
  child: WorkerProcess,
  interpreter: Interpreter,
  options: SpawnOptions,
): Promise<StartedWorker> {
  let transport: Transport;
  try {
    transport = await openTransport(child, interpreter);
  } catch (error) {
    child.kill();
    await child.exited.catch(() => {});
    child.connection.close();
    throw error;
  }
  child.allowOrderlyEnd(() => transport.sendControl(packShutdown()));
  const { sharedAllocator = true } = options;
  return await openWorker(superviseProcess(child, transport, interpreter), { ...options, sharedAllocator });
}

/** Starts a worker in a process of its own. `options` have been checked. A gateway serves a pool's workers on Ray. */
export async function spawnProcess(options: SpawnOptions, isGateway = false): Promise<StartedWorker> {
  const { python, packages, env, startTimeout = DEFAULT_START_TIMEOUT } = options;
  const transport = chooseTransport(options.transport);
  if (transport === "zeromq") checkMainThread('Use transport: "ring", or spawn from the main thread.');
  const cwd = resolveFolder(options.cwd);
  const interpreter = await resolveInterpreter({ python, packages, cwd, env });
  const { stdout = process.stdout, stderr = process.stderr } = options;
  const endLimit = endLimitOf(options.gracePeriod);
  const child = new WorkerProcess(interpreter, { cwd, env, stdout, stderr, transport, endLimit, isGateway });
  return await limitStart(awaitReady(child, interpreter, options), {
    timeout: startTimeout,
    kill: () => child.kill(),
    timedOut(cause) {
      const problem = `${interpreter.path} (from ${interpreter.source}) did not start a worker within ${startTimeout} ms.`;
      return new TensorspanError("ERR_TIMEOUT", `${problem} Check that it is Python, or raise startTimeout.`, {
        cause,
      });
    },
  });
}
