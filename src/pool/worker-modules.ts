import { performance } from "node:perf_hooks";
import { PythonError } from "../bridge/calls/errors.js";
import { Failure } from "../bridge/calls/failure.js";
import { memberOf } from "../bridge/handles/proxy.js";
import type { Caller, Reference } from "../bridge/handles/reference.js";
import type { WorkerCalls } from "../bridge/worker-calls.js";

/** A worker can leave a quicker import than this to the first call that needs it, without that call's noticing. */
const QUICK_IMPORT_MS = 100;

/** The names of the modules that a pool has used, through its `import` or in the target of a call. */
export interface PoolModules {
  /** A new worker imports these before it takes a call. */
  readonly known: Set<string>;
  /** A worker that already takes calls imports these before its next. */
  readonly urgent: Set<string>;
  /** Those from `import`. Each worker keeps a handle of them, which stands in for the pool's. */
  readonly withHandles: Set<string>;
}

interface ImportFailure {
  error: unknown;
  /** Whether the module itself is not to be found, as opposed to something that it needs. */
  hasGone: boolean;
}

function hasGone(name: string, error: unknown): boolean {
  if (!(error instanceof PythonError)) return false;
  if (error.type === "ModuleNotFoundError") return `${name}.`.startsWith(`${String(error.attributes.name)}.`);
  return error.type === "FileNotFoundError" && error.message.includes("No such Python file");
}

interface Importer extends Caller {
  /** Takes a handle out of those that the pool's users hold. */
  untrack(reference: number): void;
}

/** The pool's modules in one worker. An import is never cancelled, so no call's timeout keeps a worker from warming up. */
export class WorkerModules {
  /** How many imports are under way. The worker gets no call meanwhile. */
  importing = 0;
  /** Milliseconds that the imports have taken. */
  importTime = 0;
  readonly #calls: WorkerCalls;
  readonly #caller: Importer;
  readonly #pool: PoolModules;
  readonly #imported = new Map<string, Reference | undefined>();
  /** The urgent modules that this worker has failed to import. A call that needs one tries again, and gets the error. */
  readonly #failed = new Set<string>();

  /** The modules' handles will belong to `caller`. */
  constructor(calls: WorkerCalls, caller: Importer, pool: PoolModules) {
    this.#calls = calls;
    this.#caller = caller;
    this.#pool = pool;
  }

  /** An urgent module that the worker has yet to try. */
  get due(): string | undefined {
    for (const name of this.#pool.urgent) if (!this.#imported.has(name) && !this.#failed.has(name)) return name;
    return undefined;
  }

  has(name: string): boolean {
    return this.#imported.has(name);
  }

  idOf(name: string): number | undefined {
    return this.#imported.get(name)?.id;
  }

  /** Returns the id of the request. `within` is the id of the callback that waits for it, or 0. */
  import(name: string, within: number, done: (failure: Failure | undefined) => void): number {
    const startedAt = performance.now();
    const resolve = (outcome: unknown): void => {
      this.importing--;
      if (outcome instanceof Failure) {
        if (this.#pool.urgent.has(name)) this.#failed.add(name);
        return done(outcome);
      }
      const { reference } = memberOf(outcome)!;
      const { known, urgent, withHandles } = this.#pool;
      const elapsed = performance.now() - startedAt;
      this.#caller.untrack(reference.id);
      if (!withHandles.has(name)) reference.release();
      this.#imported.set(name, reference.isReleased ? undefined : reference);
      this.importTime += elapsed;
      known.add(name);
      if (elapsed > QUICK_IMPORT_MS) urgent.add(name);
      done(undefined);
    };
    // A call that waits for the import keeps Node alive through the pool.
    const options = { result: "handle", isUnawaited: true } as const;
    const unobserved = { scope: undefined, trace: undefined, onCancelAnswered: undefined };
    const id = this.#calls.submit(
      { target: `importing ${name}`, options, caller: this.#caller, resolve, ...unobserved },
      (outgoing, callId) => outgoing.encodeCall(callId, within, "@import", [name], options),
    );
    this.importing++;
    return id;
  }

  /** Imports every known module, and gives the errors of those that fail. */
  async importKnown(): Promise<ImportFailure[]> {
    const errors: ImportFailure[] = [];
    for (const name of this.#pool.known) {
      if (this.#imported.has(name)) continue;
      const failure = await new Promise<Failure | undefined>((resolve) => this.import(name, 0, resolve));
      if (failure) errors.push({ error: failure.error, hasGone: hasGone(name, failure.error) });
    }
    return errors;
  }
}
