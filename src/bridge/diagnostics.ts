import { channel } from "node:diagnostics_channel";
import { performance } from "node:perf_hooks";
import { Failure } from "./caller.js";
import type { Member } from "./reference.js";

/**
 * What the `diagnostics_channel` named `"tensorspan:call"` gets when a call settles.
 *
 * @example
 * subscribe("tensorspan:call", (report) => latency.observe((report as CallReport).runTime));
 */
export interface CallReport {
  /** Such as `"numpy:sum"` or `"jobs.predict"`. Requests of the library's own, such as `"@import"`, start with `@`. */
  target: string;
  /** The last worker that it was sent to. */
  pid: number | undefined;
  /** Milliseconds from the call to its last start, and from then until it settled. */
  queueTime: number;
  runTime: number;
  /** The messages and the tensors that they refer to, whether or not those were copied. */
  sentBytes: number;
  receivedBytes: number;
  /** How many times it was sent to a worker. */
  attempts: number;
  /** What it rejects with. The key is absent when it resolves. */
  error?: unknown;
}

const calls = channel("tensorspan:call");

/** The figures of one call so far. */
export class Trace {
  sentBytes = 0;
  receivedBytes = 0;
  /** It has been sent, and is behind other calls in the worker. */
  isWaiting = false;
  readonly #target: string;
  readonly #madeAt = performance.now();
  #startedAt: number | undefined;
  #pid: number | undefined;
  #attempts = 0;

  constructor(target: string) {
    this.#target = target;
  }

  send(pid: number | undefined, isWaiting: boolean): void {
    this.#pid = pid;
    this.#attempts++;
    this.isWaiting = isWaiting;
    if (!isWaiting) this.start();
  }

  start(): void {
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
    calls.publish(report);
  }
}

/** Undefined while nobody subscribes, so that calls then pay for one check. */
export function startTrace(target: string | Member): Trace | undefined {
  return calls.hasSubscribers ? new Trace(typeof target === "string" ? target : target.name) : undefined;
}
