import { channel, tracingChannel } from "node:diagnostics_channel";
import { performance } from "node:perf_hooks";
import type { Member } from "../handles/reference.js";
import { Failure } from "./failure.js";

/**
 * What the `diagnostics_channel` named `"tensorspan:call"` gets when a call settles.
 *
 * @example
 * subscribe("tensorspan:call", (report) => latency.observe((report as CallReport).runTime));
 */
export interface CallReport {
  /** The call's name, such as `"numpy:sum"` or `"jobs.predict"`. The library's own requests start with `@`. */
  target: string;
  /** The last worker that the call was sent to. */
  pid: number | undefined;
  /** Milliseconds from the call to its last start, and from then until it settled. */
  queueTime: number;
  runTime: number;
  /** The sizes of the call's messages and of the tensors that they refer to, whether or not those were copied. */
  sentBytes: number;
  receivedBytes: number;
  /** How many times the call was sent to a worker. */
  attempts: number;
  /** What the call rejects with. The key is absent when the call resolves. */
  error?: unknown;
}

/**
 * What the events of `tracingChannel("tensorspan:call")` get: one object for each call. It has only `target` at first,
 * and by `asyncStart` also the call's report, and its `result` or `error`.
 *
 * @example
 * tracingChannel<unknown, CallTrace>("tensorspan:call").start.bindStore(storage, ({ target }) => target);
 */
export interface CallTrace extends Partial<CallReport> {
  target: string;
  result?: unknown;
}

const reports = channel("tensorspan:call");
const tracing = tracingChannel<unknown, CallTrace>("tensorspan:call");
const { start, end, asyncStart, asyncEnd, error } = tracing;

/** Node 20.5 lacks `TracingChannel.hasSubscribers`. A store that is bound counts as a subscriber. */
function isTracing(): boolean {
  return (
    start.hasSubscribers ||
    end.hasSubscribers ||
    asyncStart.hasSubscribers ||
    asyncEnd.hasSubscribers ||
    error.hasSubscribers
  );
}

/** The figures of one call so far. */
export class Trace {
  sentBytes = 0;
  receivedBytes = 0;
  /** Whether the call waits in a worker that has other calls to run first. */
  isQueued = false;
  readonly #target: string;
  readonly #madeAt = performance.now();
  #startedAt: number | undefined;
  #pid: number | undefined;
  #attempts = 0;
  #context: CallTrace | undefined;

  constructor(target: string) {
    this.#target = target;
  }

  /** Runs `makeCall` amid the tracing channel's events. Callbacks that it encodes keep the channel's stores. */
  around<Result>(makeCall: () => Promise<Result>): Promise<Result> {
    if (!isTracing()) return makeCall();
    this.#context = { target: this.#target };
    return tracing.tracePromise(makeCall, this.#context);
  }

  send(pid: number | undefined, isQueued: boolean): void {
    this.#pid = pid;
    this.#attempts++;
    this.isQueued = isQueued;
    if (!isQueued) this.start();
  }

  /** Undoes `send`, for a call that the worker has given back unstarted. */
  recall(): void {
    this.#pid = this.#startedAt = undefined;
    this.#attempts--;
    this.sentBytes = 0;
  }

  start(): void {
    this.isQueued = false;
    this.#startedAt = performance.now();
  }

  /** `outcome` is the result or a `Failure`. */
  publish(outcome: unknown): void {
    const now = performance.now();
    const startedAt = this.#startedAt ?? now;
    const report: CallReport = {
      target: this.#target,
      pid: this.#pid,
      queueTime: startedAt - this.#madeAt,
      runTime: now - startedAt,
      sentBytes: this.sentBytes,
      receivedBytes: this.receivedBytes,
      attempts: this.#attempts,
    };
    if (outcome instanceof Failure) report.error = outcome.error;
    if (this.#context) Object.assign(this.#context, report);
    reports.publish(report);
  }
}

/** Returns undefined while nobody subscribes, so that a call then pays for only this check. */
export function startTrace(target: string | Member): Trace | undefined {
  if (!reports.hasSubscribers && !isTracing()) return undefined;
  return new Trace(typeof target === "string" ? target : target.name);
}
