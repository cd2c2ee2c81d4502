import { Failure } from "../bridge/calls/failure.js";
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

/** The broadcasts that every new worker gets before it takes calls, in the order in which they were made. */
export class Replays {
  readonly #replays = new Map<EncodedCall, Replay>();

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
      ({ playedIn, request }) => !playedIn.has(worker) && !waiting.has(request.encoded),
    );
  }
}
