// A worker in a child process.
import { invalidArgument } from "../arguments.js";
import { exitedReason, WorkerExitedError } from "../bridge/calls/errors.js";
import { packShutdown } from "../bridge/messages.js";
import type { Transport } from "../bridge/transport.js";
import { installCommand, type Interpreter } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { endLimitOf } from "../process/ending.js";
import { watchLingering } from "../process/lingering.js";
import { launchInterpreter } from "../process/launch.js";
import { type ProcessOptions, WorkerProcess } from "../process/worker-process.js";
import { resolveInterpreter } from "../setup/interpreter.js";
import { RingTransport } from "../transport/ring.js";
import { checkMainThread, ZeromqTransport } from "../transport/zeromq.js";
import { loadPackr } from "../values/msgpack.js";
import { openWorker, type StartedWorker } from "../worker/lifecycle.js";
import { DEFAULT_START_TIMEOUT, resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import { limitStart } from "../worker/start-limit.js";
import type { Supervisor } from "../worker/supervisor.js";
import { readReport } from "./start-report.js";

type TransportName = "ring" | "zeromq";

/** What the options of `spawn` come to. */
export interface SpawnPlan {
  options: SpawnOptions;
  interpreter: Interpreter;
  transport: TransportName;
  cwd: string;
  processOptions: ProcessOptions;
}

function chooseTransport(transport: unknown): TransportName {
  const choice = transport ?? (process.env.TENSORSPAN_TRANSPORT || "ring");
  if (choice === "ring" || choice === "zeromq") return choice;
  throw invalidArgument(transport === undefined ? "TENSORSPAN_TRANSPORT" : "transport", '"ring" or "zeromq"', choice);
}

async function shakeHands(child: WorkerProcess, interpreter: Interpreter, name: TransportName): Promise<Transport> {
  // The libraries load while Python starts.
  loadPackr();
  const { connection } = child;
  const [zeromq, line] = await Promise.all([name === "ring" ? undefined : import("zeromq"), connection.greeting]);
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
    // ZeroMQ sends an answer later, from a thread, so a crash in the next call would take the answer with it.
    ...(transport instanceof RingTransport && { recall: (last) => child.connection.recall(last) }),
    shares: (tensor) => addon.lendsTensor(child.connection.id, tensor),
    isStopped: () => addon.isProcessStopped(child.pid),
    flushOutput: () => child.flushOutput(),
    onEnding(listener) {
      child.connection.onLaterNews = listener;
      if (child.connection.hasEnded()) listener();
    },
    watchLingering: () => watchLingering(child),
  };
}

/** Waits for the process's greeting, and answers it. When that fails, nothing of the process is left. */
export async function openTransport(
  child: WorkerProcess,
  interpreter: Interpreter,
  name: TransportName,
): Promise<Transport> {
  try {
    return await shakeHands(child, interpreter, name);
  } catch (error) {
    child.kill();
    await child.exited.catch(() => {});
    child.connection.close();
    throw error;
  }
}

export async function openProcessWorker(
  child: WorkerProcess,
  transport: Transport,
  { interpreter, options }: SpawnPlan,
): Promise<StartedWorker> {
  child.allowOrderlyEnd(() => transport.sendControl(packShutdown()));
  const { sharedAllocator = true } = options;
  return await openWorker(superviseProcess(child, transport, interpreter), { ...options, sharedAllocator });
}

/** Waits until the process is ready for calls. When that fails, nothing of the process is left. */
export async function awaitReady(child: WorkerProcess, plan: SpawnPlan): Promise<StartedWorker> {
  return await openProcessWorker(child, await openTransport(child, plan.interpreter, plan.transport), plan);
}

/** Calls `kill` if `starting` outlasts `startTimeout`. */
export function limitProcessStart<T>(starting: Promise<T>, kill: () => void, plan: SpawnPlan): Promise<T> {
  const { path, source } = plan.interpreter;
  const { startTimeout = DEFAULT_START_TIMEOUT } = plan.options;
  return limitStart(starting, {
    timeout: startTimeout,
    kill,
    timedOut(cause) {
      const problem = `${path} (from ${source}) did not start a worker within ${startTimeout} ms.`;
      return new TensorspanError("ERR_TIMEOUT", `${problem} Check that it is Python, or raise startTimeout.`, {
        cause,
      });
    },
  });
}

/** `options` have been checked. */
export async function planSpawn(options: SpawnOptions): Promise<SpawnPlan> {
  const { python, packages, env, stdout = process.stdout, stderr = process.stderr } = options;
  const transport = chooseTransport(options.transport);
  if (transport === "zeromq") checkMainThread('Use transport: "ring", or spawn from the main thread.');
  const cwd = resolveFolder(options.cwd);
  const interpreter = await resolveInterpreter({ python, packages, cwd, env });
  const processOptions = { stdout, stderr, endLimit: endLimitOf(options.gracePeriod), servesWorkers: false };
  return { options, interpreter, transport, cwd, processOptions };
}

/** Starts a worker in a process of its own. `options` have been checked. A gateway serves a pool's workers on Ray. */
export async function spawnProcess(options: SpawnOptions, isGateway = false): Promise<StartedWorker> {
  const plan = await planSpawn(options);
  const { interpreter, transport, cwd } = plan;
  const launch = launchInterpreter({ interpreter, args: [transport], cwd, env: options.env });
  const child = new WorkerProcess(launch, { ...plan.processOptions, servesWorkers: isGateway });
  return await limitProcessStart(awaitReady(child, plan), () => child.kill(), plan);
}
