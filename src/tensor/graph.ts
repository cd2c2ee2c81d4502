// What JavaScript knows of PyTorch's autograd: which tensors have a graph in a worker, and which were computed from those.
import { type Kept, noteOrigin, originOf } from "../values/origin.js";

/** Gives the original that a worker keeps for a tensor in an autograd graph. */
export function graphOf(tensor: object): Kept | undefined {
  return originOf(tensor)?.wrappers?.find((wrapper) => "original" in wrapper)?.original;
}

/**
 * Notes that `result` was computed from `operand`, and returns it. If that has a graph, a gradient could not pass
 * through `result`, so its worker makes `backward()` fail there instead of leaving the earlier layers untrained.
 */
export function computedFrom<T extends object>(operand: unknown, result: T): T {
  const origin = typeof operand === "object" && operand !== null ? originOf(operand) : undefined;
  const keeper = origin && (origin.cutFrom ?? graphOf(operand as object)?.caller);
  if (keeper) Object.assign(noteOrigin(result), { cutFrom: keeper, library: origin.library });
  return result;
}
