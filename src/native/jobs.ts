declare const resultBrand: unique symbol;

/** A job is work that has started on another thread, and will give a `T`. It must go to `runJob` at once. */
export type JobId<T = unknown> = number & { readonly [resultBrand]?: T };

export interface Progress {
  doneBytes: number;
  /** May grow while the work finds out how much there is to do. */
  totalBytes: number;
}

/** A job keeps the event loop alive until its outcome has been taken or discarded. */
export interface JobAddon {
  jobsListen(listener: (done: JobId[]) => void): void;
  /** Cancels every job, and blocks until none is running. None can start afterwards. */
  jobsStop(): void;
  jobProgress(id: JobId): Progress;
  /** The job still ends through the listener, and may have succeeded. */
  jobCancel(id: JobId): void;
  /** Gives the result for a job that is done. Throws what it threw. */
  jobResult<T>(id: JobId<T>): T;
  jobDiscard(id: JobId): void;
}
