import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { closedEnding, consequence, WorkerExitedError } from "../bridge/errors.js";
import { Session } from "../bridge/session.js";
import type { SpawnOptions } from "../bridge/spawn-options.js";
import { PythonWorker } from "../bridge/worker.js";
import { cacheDir, pythonPackageDir } from "../environment/paths.js";
import { TensorspanError } from "../errors.js";
import { endLimitOf, limitEnd } from "../process/ending.js";
import { InterpreterThread } from "./interpreter.js";
import { environmentFor, findPyodide, resolvePackages } from "./options.js";

const TICK_MS = 50;

/** Ties a session to the life of its thread. Returns the session and the function that closes both. */
function supervise(thread: InterpreterThread, options: SpawnOptions): [Session, () => Promise<void>] {
  const { gracePeriod = Infinity, stderr = process.stderr } = options;
  let killReason = "";
  const session = new Session(thread.transport, {
    gracePeriod,
    status: thread.transport.wiring.status,
    flushOutput: () => thread.flushOutput(),
    installCommand: (packages) => `spawn({ runtime: "pyodide", packages: ${JSON.stringify(packages)} })`,
    kill(reason) {
      killReason ||= reason;
      thread.kill();
    },
  });
  const ended = thread.exited.then((exit) =>
    session.close((call, wasPending) => new WorkerExitedError(exit, `${killReason}, ${consequence(call, wasPending)}`)),
  );

  let ending: Promise<void> | undefined;

  function close(): Promise<void> {
    thread.awaitEnd();
    session.shutDown(closedEnding("worker"));
    return (ending ??= limitEnd(thread, ended, stderr));
  }
  return [session, close];
}

/** Waits until the thread is ready for calls. Time spent on `packages` does not count. */
async function greet(session: Session, thread: InterpreterThread, timeout: number): Promise<void> {
  let waited = 0;
  const timer = setInterval(() => {
    if (thread.progress.stage === "starting") waited += TICK_MS;
    if (waited > timeout) thread.kill();
  }, TICK_MS);
  try {
    await session.greet("numpy", false);
  } catch (cause) {
    thread.kill();
    await thread.exited;
    if (thread.progress.stage === "failed") {
      throw new TensorspanError("ERR_SETUP", `Pyodide could not load its packages. ${thread.progress.reason}`);
    }
    if (waited <= timeout) throw cause;
    throw new TensorspanError("ERR_TIMEOUT", `Pyodide did not start within ${timeout} ms. Raise startTimeout.`);
  } finally {
    clearInterval(timer);
  }
}

/** `options` have been checked, and `cwd` is absolute. */
export async function spawnPyodide(options: SpawnOptions, cwd: string): Promise<PythonWorker> {
  const { packages = [], startTimeout = 60_000 } = options;
  const { stdout = process.stdout, stderr = process.stderr } = options;
  const env = environmentFor(options.env);
  const thread = new InterpreterThread(
    {
      packages: resolvePackages(packages, cwd),
      entry: pathToFileURL(findPyodide()).href,
      cacheDir: join(cacheDir(env), "pyodide"),
      mirror: env.TENSORSPAN_PYODIDE_MIRROR,
      pythonPackageDir,
      cwd,
      env,
      stdout,
      stderr,
    },
    endLimitOf(options.gracePeriod),
  );
  const [session, close] = supervise(thread, options);
  await greet(session, thread, startTimeout);
  return new PythonWorker(session, process.pid, close);
}
