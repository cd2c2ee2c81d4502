// While a `py.with` block is open, each `PythonError` has a handle of its exception, in case the block lets it through.
import { memberOf } from "../handles/proxy.js";
import type { Caller, Reference } from "../handles/reference.js";

const handles = new WeakMap<object, unknown>();
/** Outer blocks come first. */
const open = new Set<KeptExceptions>();

/** The exceptions of one block. The collector frees those whose errors are dropped, and the block's end frees the rest. */
export class KeptExceptions {
  readonly #worker: Caller;
  readonly #references: WeakRef<Reference>[] = [];

  constructor(worker: Caller) {
    this.#worker = worker;
    open.add(this);
  }

  /** `takeHandle` is called only if `worker` has an open block. The outermost one keeps the handle. */
  static add(worker: Caller, error: Error, takeHandle: () => unknown): void {
    const kept = [...open].find((each) => each.#worker === worker);
    const handle = kept && takeHandle();
    const reference = memberOf(handle)?.reference;
    if (!kept || !reference) return;
    handles.set(error, handle);
    kept.#references.push(new WeakRef(reference));
  }

  /** The handle of the exception that `thrown` stands for, if `worker` still has it. */
  static handleOf(worker: Caller | undefined, thrown: unknown): unknown {
    const handle = thrown instanceof Error ? handles.get(thrown) : undefined;
    const reference = memberOf(handle)?.reference;
    return reference && reference.caller === worker && !reference.isReleased ? handle : undefined;
  }

  end(): void {
    open.delete(this);
    for (const reference of this.#references.splice(0)) reference.deref()?.release();
  }
}
