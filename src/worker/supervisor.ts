import type { EndReason } from "../bridge/calls/errors.js";
import type { Status } from "../bridge/status.js";
import type { Transport } from "../bridge/transport.js";
import type { Killable } from "../process/ending.js";

/**
 * What is particular to one kind of worker: spawned, connected, Pyodide, remote or Ray. A kind starts or reaches its
 * worker, and passes a supervisor to `openWorker`, which does everything that the kinds have in common.
 */
export interface Supervisor {
  readonly pid: number;
  readonly transport: Transport;
  readonly status: Status;
  /** Whether the status may say that no call is running while one is, since the worker is on another machine. */
  readonly isStatusStale?: boolean;
  /** What the user closes, as errors name it. For a server it is only the connection. */
  readonly subject: "worker" | "connection";
  /** Says how long the worker may take to end, and kills it. To kill a server is only to hang up on it. */
  readonly killable: Killable;
  /**
   * Resolves when the worker has gone, with a function that explains that to its calls. `killReason` is empty unless the
   * session had the worker killed, and then completes a sentence that starts "The worker was killed by SIGKILL".
   */
  readonly gone: Promise<(killReason: string) => EndReason>;
  /** Keeps Node alive even with no call pending, or stops doing so. That is needed while a worker starts or ends. */
  keepAlive(isNeeded: boolean): void;
  /** The command with which the user can install these packages for the worker. */
  installCommand(packages: string[]): string;
  /** Frees what the transport rested on, once the worker has gone and the transport has been closed. */
  cleanUp?(): void | Promise<void>;
  /**
   * Takes back the calls that were sent ahead, up to the id `last`. Those with a higher id than it returns will never
   * run. A kind without this is sent no call ahead.
   */
  recall?(last: number): number;
  /** Whether the worker still shares the memory of the tensor with this id. A kind without this shares none. */
  shares?(tensor: number): boolean;
  /** Whether a signal has stopped the worker's process. */
  isStopped?(): boolean;
  /** Forwards what the worker has printed so far. */
  flushOutput?(): void;
  /** Has `listener` called, perhaps several times, when the worker begins to end, even if nobody has closed it. */
  onEnding?(listener: () => void): void;
  /** Resolves if the ending worker has stopped Python, but must keep its process for memory that it has lent. */
  watchLingering?(): Promise<void>;
}
