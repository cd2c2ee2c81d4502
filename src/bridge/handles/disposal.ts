import { TensorspanError } from "../../errors.js";
import { untrack } from "../../tensor/internal.js";
import type { Reference } from "./reference.js";

export function releaseHandle(reference: Reference, handle: Disposable): void {
  reference.release();
  untrack(handle);
}

/**
 * Makes a handle's `Symbol.dispose` method. `using` reads that at its own line, but only the end of its block shows
 * whether a context manager was declared for `py.with` or in the belief that `using` enters it.
 */
export function disposerOf(reference: Reference, handle: Disposable): () => void {
  const neverEntered = reference.isUnusedManager
    ? new TensorspanError(
        "ERR_UNSUPPORTED",
        `This ${reference.label} is a context manager that was never entered: \`using\` only releases a handle. ` +
          "Write await py.with(manager, async (value) => { ... }), or py.release(manager) if it is not needed.",
      )
    : undefined;
  return () => {
    const isMistake = reference.isUnusedManager && !reference.isReleased;
    releaseHandle(reference, handle);
    if (isMistake && neverEntered) throw neverEntered;
  };
}

/** Releases a file or the like, and waits until Python has freed it, which writes out what it has buffered. */
export async function releaseAndWait(reference: Reference, handle: Disposable): Promise<void> {
  const { caller } = reference;
  if (reference.isReleased) return;
  releaseHandle(reference, handle);
  await reference.unpinned();
  // A worker that has ended has freed it too.
  await (caller.catchUp?.() ?? caller.call("@read", [null])).catch(() => {});
}
