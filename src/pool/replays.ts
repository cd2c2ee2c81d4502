import { Failure } from "../bridge/calls/failure.js";
import { nameOfTarget } from "../bridge/handles/reference.js";
import { dispose } from "../tensor/index.js";
import type { EncodedCall } from "./encoded-call.js";
import { partOf, PoolCall, type Request } from "./pool-call.js";
import type { PoolWorker } from "./pool-worker.js";

interface Replay {
  readonly request: Request;
  /** This replay is dropped once a later one with the same key has succeeded. */
  readonly key: string | undefined;
  /** Resolves with whether the broadcast itself succeeded. */
  readonly succeeded: Promise<boolean>;
  readonly playedIn: WeakSet<PoolWorker>;
}

const PILED_BYTES_TO_WARN = 256 * 2 ** 20;

/** The broadcasts that every new worker gets before it takes calls, in the order in which they were made. */
export class Replays {
  readonly #replays = new Map<EncodedCall, Replay>();
  /** The replays that no new worker gets, while a reload is under way that will drop them. */
  #withheld = new Set<Replay>();
  /** For each target, the bytes in those of its replays with no key that have followed the first. */
  readonly #piledBytes = new Map<string, number>();

  get size(): number {
    return this.#replays.size;
  }

  /** Keeps a broadcast that is under way, unless it then fails. */
  add(request: Request, key: string | undefined, broadcast: Promise<unknown>): void {
    const succeeded = broadcast.then(
      () => {
        for (const other of key !== undefined && this.#replays.has(request.encoded) ? this.#replays.values() : []) {
          if (other === replay) break;
          if (other.key === key) this.drop(other.request);
        }
        return true;
      },
      () => {
        this.drop(request);
        return false;
      },
    );
    const replay = { request: partOf(request, undefined), key, succeeded, playedIn: new WeakSet<PoolWorker>() };
    this.#replays.set(request.encoded, replay);
    if (key === undefined) this.#warnOfPile(request);
  }

  /** Gives the workers that `replace` starts none of the replays so far, and drops those if it succeeds. */
  async dropDuring(replace: () => Promise<void>): Promise<void> {
    this.#withheld = new Set(this.#replays.values());
    try {
      await replace();
      for (const { request } of this.#withheld) this.drop(request);
    } finally {
      this.#withheld.clear();
    }
  }

  /** Forgets a broadcast, if it is kept. */
  drop({ encoded }: Request): void {
    if (this.#replays.delete(encoded)) encoded.dispose();
  }

  /** Whether the worker lacks any. It stays false only until the next `await`, since a broadcast may come at any time. */
  isBehind(worker: PoolWorker): boolean {
    return this.#lackedBy(worker).length > 0;
  }

  /** Plays those that the worker lacks now. It may lack others by the end. */
  async catchUp(worker: PoolWorker): Promise<void> {
    for (const replay of this.#lackedBy(worker)) {
      if (!this.#replays.has(replay.request.encoded)) continue;
      replay.playedIn.add(worker);
      const call = new PoolCall({ ...partOf(replay.request, undefined), requiredWorker: worker }, () => {});
      worker.run(call, 0);
      const outcome = await call.outcome;
      if (!(outcome instanceof Failure)) dispose(outcome);
      else if (worker.endReason || (await replay.succeeded)) throw outcome.error;
    }
  }

  clear(): void {
    for (const { request } of this.#replays.values()) this.drop(request);
  }

  /** A broadcast that still waits for the worker's slot will reach the worker as an ordinary call. */
  #lackedBy(worker: PoolWorker): Replay[] {
    const waiting = new Set(worker.slot.queue.list().map((call) => call instanceof PoolCall && call.request.encoded));
    return [...this.#replays.values()].filter(
      (replay) => !replay.playedIn.has(worker) && !waiting.has(replay.request.encoded) && !this.#withheld.has(replay),
    );
  }

  /** Nothing tells whether a later call undoes an earlier one, so all are kept. */
  #warnOfPile({ target, encoded }: Request): void {
    const name = nameOfTarget(target);
    const before = this.#piledBytes.get(name);
    const bytes = before === undefined ? 0 : before + encoded.tensorBytes;
    this.#piledBytes.set(name, bytes);
    if (before === undefined || before >= PILED_BYTES_TO_WARN || bytes < PILED_BYTES_TO_WARN) return;
    const problem = `The pool keeps the tensors of every broadcast of ${name} with replay: true, by now over 256 MiB.`;
    const advice = 'If each takes the place of the last, give them a key, as in replay: "weights".';
    process.emitWarning(`${problem} ${advice}`, "TensorspanWarning");
  }
}
