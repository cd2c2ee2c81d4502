// How a worker's process comes to be. src/preload/ has the other way, which is a fork of a template process.
import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { type Interpreter, pythonPackageDir } from "../environment/index.js";
import { messageOf, TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { ConnectionId, PipeId } from "../native/bridge.js";

export interface ExitStatus {
  exitCode: number | null;
  signal: NodeJS.Signals | null;
}

export interface LaunchedProcess {
  /** 0 until it is known. */
  readonly pid: number;
  /** Resolves when the process has ended, or with the reason why it could not be started at all. */
  readonly ended: Promise<ExitStatus | Error>;
  keepAlive(isNeeded: boolean): void;
}

/** Starts a process that has the worker's ends of the connection and of the two pipes. */
export type Launch = (connection: ConnectionId, stdout: PipeId, stderr: PipeId) => LaunchedProcess;

export interface Command {
  interpreter: Interpreter;
  /** The arguments of `_boot.py`. */
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv | undefined;
}

function cannotStart({ path, source }: Interpreter, cause: unknown): TensorspanError {
  const message = `Cannot start Python at ${path} (from ${source}): ${messageOf(cause)}`;
  return new TensorspanError("ERR_PYTHON_NOT_FOUND", message, { cause });
}

function startChild({ interpreter, args, cwd, ...command }: Command, ...ends: Parameters<Launch>): ChildProcess {
  const env = { ...process.env, ...command.env };
  const boot = join(pythonPackageDir, "tensorspan", "_boot.py");
  try {
    return addon.startWorkerProcess(...ends, (...inherited) =>
      // A group of its own lets its children be ended with it, and keeps the terminal's Ctrl-C for Node to decide on.
      spawn(interpreter.path, ["-u", boot, ...args], { cwd, env, stdio: ["ignore", ...inherited], detached: true }),
    );
  } catch (error) {
    // Node throws some of the reasons why a program cannot start, and emits the others.
    throw error instanceof TensorspanError ? error : cannotStart(interpreter, error);
  }
}

/** Runs the interpreter as a child of this process. */
export function launchInterpreter(command: Command): Launch {
  return (...ends) => {
    const child = startChild(command, ...ends);
    return {
      pid: child.pid ?? 0,
      ended: new Promise((resolve) => {
        child.once("exit", (exitCode, signal) => resolve({ exitCode, signal }));
        child.on("error", (error) => resolve(cannotStart(command.interpreter, error)));
      }),
      keepAlive: (isNeeded) => (isNeeded ? child.ref() : child.unref()),
    };
  };
}
