// The life of a worker of any kind, from HELLO to its end.
import { closedReason, type EndReason } from "../bridge/calls/errors.js";
import type { ArrayLibrary } from "../bridge/calls/options.js";
import { LogReader, type OnLog } from "../bridge/logs.js";
import { Session } from "../bridge/session.js";
import type { WorkerCalls } from "../bridge/worker-calls.js";
import { limitEnd, pollOnExit } from "../process/ending.js";
import type { OutputTarget } from "../process/output.js";
import type { Supervisor } from "./supervisor.js";

export interface LifecycleOptions {
  arrays?: ArrayLibrary | undefined;
  sharedAllocator: boolean;
  /** Milliseconds for which a cancelled call may go on before the worker is killed. By default there is no limit. */
  gracePeriod?: number | undefined;
  /** The stream that gets the notice when an ending worker has to be killed. */
  stderr?: OutputTarget | undefined;
  onLog?: OnLog | undefined;
}

/** A worker of any kind that has answered HELLO. `PythonWorker` and the pool are built on this interface. */
export interface StartedWorker {
  readonly pid: number;
  readonly calls: WorkerCalls;
  /**
   * Rejects all calls, asks the worker to end, and kills it if that takes too long. Resolves when the worker has gone.
   * It is safe to repeat. `reason` replaces the usual `ERR_WORKER_CLOSED` message.
   */
  close(reason?: EndReason): Promise<void>;
  /** Ends the worker at once. `reason` completes a sentence that starts "The worker was killed by SIGKILL". */
  kill(reason: string): void;
  readonly supervisor: Pick<Supervisor, "recall" | "shares" | "isStopped">;
}

class Lifecycle implements StartedWorker {
  readonly pid: number;
  readonly calls: Session;
  readonly supervisor: Supervisor;
  readonly #options: LifecycleOptions;
  /** Resolves when the worker has gone, and all that it held has been freed. */
  readonly #cleanedUp: Promise<void>;
  #ending: Promise<void> | undefined;
  #killReason = "";

  constructor(supervisor: Supervisor, options: LifecycleOptions) {
    this.pid = supervisor.pid;
    this.supervisor = supervisor;
    this.#options = options;
    const logs = options.onLog && new LogReader(options.onLog, supervisor.pid, supervisor.transport);
    this.calls = new Session({
      pid: supervisor.pid,
      transport: supervisor.transport,
      status: supervisor.status,
      isStatusStale: supervisor.isStatusStale,
      gracePeriod: options.gracePeriod ?? Infinity,
      logs,
      flushOutput: () => supervisor.flushOutput?.(),
      installCommand: (packages) => supervisor.installCommand(packages),
      kill: (reason) => this.kill(reason),
    });
    const stopPolling = logs && pollOnExit(() => this.#readLogsOnExit(logs));
    this.#cleanedUp = supervisor.gone.then((explain) => {
      stopPolling?.();
      this.calls.close(explain(this.#killReason));
      return supervisor.cleanUp?.();
    });
    // A worker that stops serving by itself has calls to reject, so Node must stay to see it go.
    supervisor.onEnding?.(() => void (this.#ending ??= this.#awaitEnd()));
  }

  async sendHello(): Promise<void> {
    const { arrays = "numpy", sharedAllocator } = this.#options;
    await this.calls.sendHello(arrays, sharedAllocator);
    if (this.calls.isOpen && !this.#ending) this.supervisor.keepAlive(false);
  }

  close(reason = closedReason(this.supervisor.subject)): Promise<void> {
    this.calls.shutDown(reason);
    return (this.#ending ??= this.#awaitEnd());
  }

  #readLogsOnExit(logs: LogReader): void {
    // No callback may run while this thread exits.
    this.calls.shutDown(closedReason(this.supervisor.subject));
    this.supervisor.transport.deliverLogs?.();
    logs.giveCreditNow();
  }

  kill(reason: string): void {
    this.#killReason ||= reason;
    this.supervisor.keepAlive(true);
    this.supervisor.killable.kill();
  }

  async #awaitEnd(): Promise<void> {
    const { supervisor } = this;
    supervisor.keepAlive(true);
    const lingering = supervisor.watchLingering?.();
    const ended = lingering ? Promise.race([this.#cleanedUp, lingering]) : this.#cleanedUp;
    await limitEnd(supervisor.killable, ended, this.#options.stderr ?? process.stderr);
    supervisor.flushOutput?.();
    supervisor.keepAlive(false);
  }
}

/** Opens a session with the supervisor's worker, and sends HELLO. When that fails, nothing of the worker is left. */
export async function openWorker(supervisor: Supervisor, options: LifecycleOptions): Promise<StartedWorker> {
  const worker = new Lifecycle(supervisor, options);
  try {
    await worker.sendHello();
  } catch (error) {
    await worker.close();
    throw error;
  }
  return worker;
}
