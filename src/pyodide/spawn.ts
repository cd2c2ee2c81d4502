// A worker in a thread that runs Pyodide.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { exitedReason } from "../bridge/calls/errors.js";
import { cacheDir, pythonPackageDir } from "../environment/paths.js";
import { TensorspanError } from "../errors.js";
import { endLimitOf } from "../process/ending.js";
import { openWorker, type StartedWorker } from "../worker/lifecycle.js";
import { DEFAULT_START_TIMEOUT, resolveFolder, type SpawnOptions } from "../worker/spawn-options.js";
import { limitStart } from "../worker/start-limit.js";
import type { Supervisor } from "../worker/supervisor.js";
import { InterpreterThread } from "./interpreter.js";
import { environmentFor, findPyodide, resolvePackages } from "./options.js";

function startThread(options: SpawnOptions): InterpreterThread {
  const { packages = [], stdout = process.stdout, stderr = process.stderr } = options;
  const cwd = resolveFolder(options.cwd);
  const env = environmentFor(options.env);
  const settings = {
    packages: resolvePackages(packages, cwd),
    entry: pathToFileURL(findPyodide()).href,
    cacheDir: join(cacheDir(env), "pyodide"),
    mirror: env.TENSORSPAN_PYODIDE_MIRROR,
    pythonPackageDir,
    cwd,
    env,
    stdout,
    stderr,
  };
  return new InterpreterThread(settings, endLimitOf(options.gracePeriod));
}

function superviseThread(thread: InterpreterThread): Supervisor {
  return {
    pid: process.pid,
    transport: thread.transport,
    subject: "worker",
    killable: thread,
    gone: thread.exited.then((exit) => (killReason) => exitedReason(exit, killReason)),
    status: thread.transport.status,
    keepAlive: (isNeeded) => thread.keepAlive(isNeeded),
    installCommand: (packages) => `spawn({ runtime: "pyodide", packages: ${JSON.stringify(packages)} })`,
    flushOutput: () => thread.flushOutput(),
  };
}

/** Starts a worker in a thread. `options` have been checked. Loading `packages` does not count toward `startTimeout`. */
export async function spawnPyodide(options: SpawnOptions): Promise<StartedWorker> {
  const { startTimeout = DEFAULT_START_TIMEOUT } = options;
  const thread = startThread(options);
  try {
    return await limitStart(openWorker(superviseThread(thread), { ...options, sharedAllocator: false }), {
      timeout: startTimeout,
      isCounting: () => thread.progress.stage === "starting",
      kill: () => thread.kill(),
      timedOut: () =>
        new TensorspanError("ERR_TIMEOUT", `Pyodide did not start within ${startTimeout} ms. Raise startTimeout.`),
    });
  } catch (error) {
    if (thread.progress.stage !== "failed") throw error;
    throw new TensorspanError("ERR_SETUP", `Pyodide could not load its packages. ${thread.progress.reason}`);
  }
}
