import { checkSignal, onAbort } from "./abort.js";
import { invalidArgument } from "./arguments.js";
import { TensorspanError } from "./errors.js";
import { addon } from "./native/addon.js";
import type { JobId, Progress } from "./native/jobs.js";

export interface JobOptions {
  /** Stops the work, and then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Called while the work advances, and once at its end. What it throws stops the work as an abort does. */
  onProgress?: ((progress: Progress) => void) | undefined;
}

export type Abortable = Pick<JobOptions, "signal">;

export const JOB_OPTIONS = ["signal", "onProgress"];

/** The first looks come sooner, so that short work reports too. */
const SLOWEST_POLL_MS = 64;

const waiting = new Map<JobId, () => void>();

addon.jobsListen((done) => {
  for (const id of done) waiting.get(id)?.();
});
// process.exit() runs libraries' destructors without ending the environment, and so under any thread still at work.
process.on("exit", () => addon.jobsStop());

export function checkJobOptions({ signal, onProgress }: JobOptions): void {
  checkSignal(signal);
  if (onProgress !== undefined && typeof onProgress !== "function") {
    throw invalidArgument("onProgress", "a function", onProgress);
  }
  signal?.throwIfAborted();
}

/** Follows one job on behalf of the caller's options. */
class Watch {
  /** Why the job was cancelled, if it was. */
  stop: { reason: unknown } | undefined;
  readonly #id: JobId;
  readonly #onProgress: JobOptions["onProgress"];
  readonly #unlisten: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #last: Progress | undefined;

  constructor(id: JobId, { signal, onProgress }: JobOptions) {
    this.#id = id;
    this.#onProgress = onProgress;
    this.#unlisten = signal && onAbort(signal, () => this.#cancel(signal.reason));
    if (onProgress) this.#poll(1);
  }

  end(): void {
    clearTimeout(this.#timer);
    this.#unlisten?.();
  }

  report(progress: Progress): void {
    if (this.stop) return;
    if (progress.doneBytes === this.#last?.doneBytes && progress.totalBytes === this.#last.totalBytes) return;
    this.#last = progress;
    this.#onProgress?.({ ...progress });
  }

  #cancel(reason: unknown): void {
    this.stop ??= { reason };
    addon.jobCancel(this.#id);
  }

  #poll(delay: number): void {
    this.#timer = setTimeout(() => {
      const progress = addon.jobProgress(this.#id);
      try {
        if (progress.totalBytes > 0) this.report(progress);
      } catch (error) {
        this.#cancel(error);
      }
      this.#poll(Math.min(2 * delay, SLOWEST_POLL_MS));
    }, delay);
  }
}

/**
 * Starts a native job before it returns, and settles once that has ended. `take` gets the result, and runs before any
 * other code can, so it may adopt ids. A job with no `take` is one that changes something: if it got that far in spite
 * of an abort it resolves, so that a rejection always means that nothing changed.
 */
export function runJob<T>(start: () => JobId<T>, options: JobOptions): Promise<T>;
export function runJob<T, R>(start: () => JobId<T>, options: JobOptions, take: (result: T) => R): Promise<Awaited<R>>;
export async function runJob<T>(start: () => JobId<T>, options: JobOptions, take?: (result: T) => unknown) {
  checkJobOptions(options);
  const id = start();
  const watch = new Watch(id, options);
  await new Promise<void>((resolve) => waiting.set(id, resolve));
  waiting.delete(id);
  watch.end();
  const { doneBytes, totalBytes } = addon.jobProgress(id);
  const last = { doneBytes: totalBytes, totalBytes };
  if (take) {
    // Before the result exists in JavaScript, so that a callback which throws or aborts leaves nothing behind.
    try {
      if (doneBytes === totalBytes && totalBytes > 0) watch.report(last);
      if (watch.stop) throw watch.stop.reason;
      options.signal?.throwIfAborted();
    } catch (error) {
      addon.jobDiscard(id);
      throw error;
    }
  }
  let result: T;
  try {
    result = addon.jobResult(id);
  } catch (error) {
    throw watch.stop && error instanceof TensorspanError && error.code === "ERR_ABORTED" ? watch.stop.reason : error;
  }
  const value = take ? take(result) : result;
  watch.report(last);
  return value;
}
