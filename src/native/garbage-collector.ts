import { runInNewContext } from "node:vm";
import { nodeV8 } from "../on-use.js";

type Gc = (options?: { type: "minor" }) => void;

let gc: Gc | undefined;

/** V8 gives `gc` only to contexts that are made while `--expose-gc` is set, so the user's contexts do not get it. */
function findGc(): Gc | undefined {
  const inNewContext = (): Gc | undefined => runInNewContext("globalThis.gc") as Gc | undefined;
  const exposed = inNewContext();
  if (exposed) return exposed;
  const { setFlagsFromString } = nodeV8();
  setFlagsFromString("--expose-gc");
  try {
    return inNewContext();
  } finally {
    setFlagsFromString("--no-expose-gc");
  }
}

/** Flags belong to the process, so another thread can make one search fail. The next collection searches again. */
export function collectGarbage(isFull: boolean): void {
  gc ??= findGc();
  if (isFull) gc?.();
  else gc?.({ type: "minor" });
}
