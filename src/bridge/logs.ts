// Gives a worker's log records to `onLog`, and lets the worker send more as `onLog` gets through them.
import { clearTimeout, setTimeout } from "node:timers";
import { messageOf } from "../errors.js";
import { outsideScopes } from "../import-time.js";
import { LOG_WINDOW_BYTES } from "../protocol.js";
import { describeThrown } from "./exceptions.js";
import { type Log, packLogCredit } from "./messages.js";
import { isPromiseLike } from "./passed-iterables.js";
import type { Transport } from "./transport.js";

/**
 * A record of Python's `logging`, or a warning, as `onLog` gets it.
 *
 * @example
 * await spawn({ onLog: ({ level, logger, message }) => console.log(level, logger, message) });
 */
export interface LogRecord {
  /** Python's name of the level, such as `"INFO"` or `"WARNING"`, and its number, such as 20 or 30. */
  level: string;
  levelNumber: number;
  /** The logger's name. A warning has `"py.warnings"`. */
  logger: string;
  /** The message, with its arguments filled in. */
  message: string;
  /** Milliseconds since 1970, as from `Date.now()`. */
  time: number;
  pid: number;
  /** The name of the Python thread. */
  thread: string;
  file: string;
  line: number;
  /** The traceback of `logger.exception` or `exc_info`, or else the stack of `stack_info`. */
  traceback?: string;
  /** The name of a warning's class, such as `"UserWarning"`. Only warnings have it. */
  category?: string;
  /** Copies of the values in `extra`. One that is no data, or is very large, is a label such as `"<Linear>"`. */
  extra: Record<string, unknown>;
}

export type OnLog = (record: LogRecord) => unknown;
type Decode = (wire: unknown) => unknown;

/** The worker gets no credit while the records whose promises are pending cost more than this. */
const MAX_UNFINISHED_COST = 32 * 2 ** 20;
/** A record costs its size and this, for its objects and its promise. */
const RECORD_COST = 512;
/** If no promise settles for this long meanwhile, they may be waiting for the worker, which must then go on. */
const PATIENCE_MS = 5000;

function warn(message: string): void {
  process.emitWarning(message, "TensorspanWarning");
}

function decodeExtra(wire: unknown[], decode: Decode): LogRecord["extra"] {
  const entries: [string, unknown][] = [];
  for (let i = 0; i < wire.length; i += 2) {
    try {
      entries.push([String(wire[i]), decode(wire[i + 1])]);
    } catch (error) {
      entries.push([String(wire[i]), `<${messageOf(error)}>`]);
    }
  }
  return Object.fromEntries(entries);
}

export class LogReader {
  readonly #onLog: OnLog;
  readonly #pid: number;
  readonly #transport: Pick<Transport, "sendControl">;
  #takenBytes = 0;
  #creditedBytes = 0;
  #unfinishedCost = 0;
  /** Runs while credit is held back. */
  #patience: NodeJS.Timeout | undefined;
  #creditTimer: NodeJS.Timeout | undefined;
  #isDropping = false;
  #hasFailed = false;

  constructor(onLog: OnLog, pid: number, transport: Pick<Transport, "sendControl">) {
    this.#onLog = onLog;
    this.#pid = pid;
    this.#transport = transport;
  }

  /** `bytes` is the size of the message's body. It throws only for a malformed message. */
  take({ record, extra }: Log, bytes: number, decode: Decode): void {
    this.#takenBytes += bytes;
    if (!this.#isDropping) {
      const fields = decode(record);
      if (typeof fields !== "object" || fields === null) throw new Error("Its log record is not a dict.");
      // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- the worker is of this release
      const whole = { ...fields, pid: this.#pid, extra: decodeExtra(extra, decode) } as LogRecord;
      // Whichever call's context the frame was read in, a call that `onLog` makes is no part of it.
      outsideScopes.runInAsyncScope(() => this.#deliver(whole, bytes + RECORD_COST));
    }
    this.#updateCredit();
  }

  /** A thread that is exiting must call this, since its timers no longer run. */
  giveCreditNow(): void {
    this.#creditTimer = undefined;
    if (!this.#isCreditDue) return;
    this.#creditedBytes = this.#takenBytes;
    this.#transport.sendControl(packLogCredit(this.#creditedBytes));
  }

  #deliver(record: LogRecord, cost: number): void {
    try {
      const result: unknown = Reflect.apply(this.#onLog, undefined, [record]);
      if (!isPromiseLike(result)) return;
      this.#unfinishedCost += cost;
      void Promise.resolve(result)
        .catch((error: unknown) => this.#fail(error))
        .then(() => this.#finish(cost));
    } catch (error) {
      this.#fail(error);
    }
  }

  #finish(cost: number): void {
    this.#unfinishedCost -= cost;
    this.#patience?.refresh();
    if (this.#unfinishedCost <= MAX_UNFINISHED_COST) this.#isDropping = false;
    this.#updateCredit();
  }

  #fail(error: unknown): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    warn(
      `onLog failed for a record of Python worker ${this.#pid}, and later failures will not be reported: ${describeThrown(error).text}`,
    );
  }

  #updateCredit(): void {
    if (this.#unfinishedCost > MAX_UNFINISHED_COST && !this.#isDropping) {
      this.#patience ??= setTimeout(() => this.#startDropping(), PATIENCE_MS).unref();
      return;
    }
    clearTimeout(this.#patience);
    this.#patience = undefined;
    // The worker runs out of credit before it gets more. In that gap Node can exit, even if a thread logs without end.
    if (this.#isCreditDue && !this.#creditTimer) this.#creditTimer = setTimeout(() => this.giveCreditNow(), 1).unref();
  }

  get #isCreditDue(): boolean {
    return this.#takenBytes - this.#creditedBytes > LOG_WINDOW_BYTES;
  }

  #startDropping(): void {
    this.#isDropping = true;
    warn(
      `onLog has too many promises pending, and none has settled for ${PATIENCE_MS} ms. ` +
        `The log records of Python worker ${this.#pid} are dropped until some do.`,
    );
    this.#updateCredit();
  }
}
