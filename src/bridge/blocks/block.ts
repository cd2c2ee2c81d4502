// A `py.with` block. The worker enters the manager and calls the block as a callback, so all other calls wait for it.
import { AsyncLocalStorage } from "node:async_hooks";
import { currentCallback, type RunningCallback } from "../callbacks.js";
import { Failure } from "../calls/failure.js";
import type { RequestOptions } from "../calls/options.js";
import type { Caller } from "../handles/reference.js";
import { KeptExceptions } from "./kept-exceptions.js";

export interface BlockOptions extends RequestOptions {
  /** The block whose manager this request enters. */
  opens?: Block;
}

type Cancel = (failure: Failure) => void;

const runningBlocks = new AsyncLocalStorage<Block>();
/** The blocks whose functions have started and not settled. A cancelled one stays, so that its later calls are refused. */
let runningCount = 0;

export class Block {
  /** Why the block was cut short. */
  failure: Failure | undefined;
  /** Resolves when `failure` is set. */
  readonly failed: Promise<void>;
  readonly #outer: Block | undefined = runningCount === 0 ? undefined : runningBlocks.getStore();
  readonly #stop = new AbortController();
  readonly #calls = new Set<Cancel>();
  /** A session or a pool's dispatcher. A block concerns only the calls that go through its own. */
  #owner: object | undefined;
  #callback: RunningCallback | undefined;
  #isRunning = false;
  #onIdle: (() => void) | undefined;
  #leaveOuter: (() => void) | undefined;
  #exceptions: KeptExceptions | undefined;
  #resolveFailed!: () => void;

  constructor() {
    this.failed = new Promise((resolve) => (this.#resolveFailed = resolve));
  }

  /** Finds the block that a call being made on `owner` belongs to, and throws if that block has been cut short. */
  static around(owner: object, options: BlockOptions | undefined): Block | undefined {
    let block = runningCount === 0 ? undefined : runningBlocks.getStore();
    while (block && !(block.#isRunning && block.#owner === owner)) block = block.#outer;
    if (block?.failure) throw block.failure.error;
    const inner = options?.opens;
    if (inner) {
      inner.#owner = owner;
      inner.#leaveOuter = block?.track((failure) => inner.fail(failure));
    }
    return block;
  }

  /** Cancels the request that enters the manager. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** The caller of the worker that has entered the manager. */
  get worker(): Caller | undefined {
    return this.#callback?.caller;
  }

  /** Has the block wait for a call before it ends, and cancel that call if it fails. Returns the function that undoes this. */
  track(cancel: Cancel): () => void {
    this.#calls.add(cancel);
    return () => {
      if (this.#calls.delete(cancel) && this.#calls.size === 0) this.#onIdle?.();
    };
  }

  /** Runs the block's function, from the callback that the worker waits for. It settles after the function's calls have. */
  async run<Result>(body: () => Result): Promise<Awaited<Result>> {
    const callback = (this.#callback = currentCallback()!);
    this.#exceptions = new KeptExceptions(callback.caller);
    this.#isRunning = true;
    runningCount++;
    try {
      return await runningBlocks.run(this, async () => await body());
    } finally {
      this.#isRunning = callback.isRunning = false;
      // On Node 20, every promise in the process is slower while the storage is enabled.
      if (--runningCount === 0) runningBlocks.disable();
      if (this.#calls.size > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    }
  }

  fail(failure: Failure): void {
    if (this.failure) return;
    this.failure = failure;
    // The block's calls are cancelled first, or the worker could leave the manager and then start one of them.
    // The newest comes first, since a remote worker starts a queued call as soon as the running one has stopped.
    for (const cancel of [...this.#calls].toReversed()) cancel(new Failure(failure.error, false));
    this.#stop.abort(failure.error);
    this.#resolveFailed();
  }

  /** Call it once the request that entered the manager has settled. */
  end(): void {
    this.#exceptions?.end();
    this.#leaveOuter?.();
  }
}
