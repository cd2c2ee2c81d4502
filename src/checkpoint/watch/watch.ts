import { checkSignal, onAbort } from "../../abort.js";
import { checkOptions, invalidArgument } from "../../arguments.js";
import { type ErrorCode, TensorspanError } from "../../errors.js";
import type { Tensor } from "../../tensor/index.js";
import { currentScope } from "../../tensor/internal.js";
import { packPlacement } from "../devices.js";
import { toPath } from "../options.js";
import { LOAD_OPTIONS, type LoadOptions } from "../read.js";
import { Pauses, statusOf } from "./changes.js";
import { Versions } from "./versions.js";

export interface WatchOptions extends Omit<LoadOptions, "headers"> {
  /** A mapped tensor would change with its file, so only `false` is allowed. */
  mmap?: false | undefined;
  /**
   * Gets the reason why the checkpoint has been missing or unreadable for five seconds, in place of a process warning.
   * The watch goes on, unless this throws.
   */
  onError?: ((error: TensorspanError) => void) | undefined;
}

/** The next save, or the end of this one, may put such an error right. */
const PASSING: readonly ErrorCode[] = [
  "ERR_FILE",
  "ERR_FORMAT",
  "ERR_CHECKSUM",
  "ERR_UNSUPPORTED",
  "ERR_VALUE",
  "ERR_TOO_LARGE",
  "ERR_OUT_OF_MEMORY",
];
const SHORTEST_PAUSE_MS = 2;
const LONGEST_PAUSE_MS = 100;
/** A checkpoint is opened this often even if it seems unchanged, since NFS caches a status until its file is opened. */
const REOPEN_MS = 1000;
/** Opening what seems unchanged takes at most one part in this many of the time. */
const IDLE_SHARE = 10;
/** A failure is reported once the files have been left alone for the first time, or have changed all through the second. */
const REPORT_UNCHANGED_MS = 5000;
const REPORT_CHANGING_MS = 60_000;

function warn(error: TensorspanError): void {
  process.emitWarning(`${error.message} The watch waits for a new version.`, {
    type: "TensorspanWarning",
    code: error.code,
  });
}

class Watcher<T> {
  readonly #path: string;
  readonly #signal: AbortSignal;
  readonly #versions: Versions<T>;
  readonly #onError: (error: TensorspanError) => void;
  #status: string | undefined;
  #reopenAt = 0;

  constructor(path: string, { onError = warn, ...options }: WatchOptions, signal: AbortSignal) {
    if (typeof onError !== "function") throw invalidArgument("onError", "a function", onError);
    if ((options as LoadOptions).mmap === true) {
      throw invalidArgument("mmap", "false or left out, since a mapped tensor would change with its file", true);
    }
    this.#path = path;
    this.#signal = signal;
    this.#versions = new Versions(path, { ...options, signal });
    this.#onError = onError;
    // A device that nothing can load to is the caller's mistake, which no later save puts right.
    packPlacement(options, () => []);
  }

  /** Nothing runs between two calls, so a slow caller gets the newest version and holds no others. */
  async next(): Promise<T> {
    const scope = currentScope();
    const pauses = new Pauses(this.#path, this.#signal);
    let failure: { error: TensorspanError; since: number } | undefined;
    let changedAt = performance.now();
    let isReported = false;
    try {
      pauses.listen();
      for (;;) {
        this.#signal.throwIfAborted();
        const status = await statusOf(this.#versions.paths);
        const started = performance.now();
        const hasChanged = status !== this.#status;
        this.#status = status;
        if (hasChanged) [changedAt, isReported] = [started, false];
        if (hasChanged || started >= this.#reopenAt) {
          try {
            const version = await this.#versions.loadIfNew(scope);
            if (version) return version.value;
            failure = undefined;
          } catch (error) {
            if (this.#signal.aborted || !(error instanceof TensorspanError) || !PASSING.includes(error.code))
              throw error;
            failure = { error, since: failure?.since ?? started };
          }
          const ended = performance.now();
          this.#reopenAt = ended + Math.max(failure ? 0 : REOPEN_MS, IDLE_SHARE * (ended - started));
          if (hasChanged) pauses.listen();
        }
        const now = performance.now();
        if (failure && !isReported) {
          isReported =
            now - Math.max(changedAt, failure.since) >= REPORT_UNCHANGED_MS ||
            now - failure.since >= REPORT_CHANGING_MS;
          if (isReported) {
            failure.since = now;
            this.#onError(failure.error);
          }
        }
        const bounded = (ms: number): number => Math.min(Math.max(ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
        await pauses.pause(bounded(now - started), bounded(now - changedAt));
      }
    } finally {
      pauses.close();
    }
  }
}

async function* follow<T>(watcher: Watcher<T>, stop: AbortController, signal: AbortSignal | undefined) {
  const next = async (): Promise<T> => {
    signal?.throwIfAborted();
    const unlisten = signal && onAbort(signal, () => stop.abort(signal.reason));
    return watcher.next().finally(unlisten);
  };
  try {
    for (;;) yield await next();
  } catch (error) {
    // Without an abort of the caller's, it was `return` that stopped the watcher.
    if (signal?.aborted || !stop.signal.aborted) throw error;
  }
}

/**
 * Yields what `load` gives for the present version of a checkpoint, and then for each complete new one. It waits while
 * the checkpoint is missing or half written. A slow loop gets the newest version. An abort throws the signal's reason.
 *
 * @example
 * for await (const weights of watch("run/latest.pt", { signal })) await model.load_state_dict(weights);
 */
export function watch<T = Record<string, Tensor>>(
  path: string | URL,
  options: WatchOptions = {},
): AsyncGenerator<T, void, undefined> {
  checkOptions("options", options, [...LOAD_OPTIONS, "onError"]);
  checkSignal(options.signal);
  const stop = new AbortController();
  const local = toPath(path, "path", "Only files and folders can be watched.");
  const versions = follow(new Watcher<T>(local, options, stop.signal), stop, options.signal);
  const finish = versions.return.bind(versions);
  // A generator's own `return` would wait behind a pending `next`, and so until the next save.
  versions.return = (value) => (stop.abort(), finish(value));
  return versions;
}
