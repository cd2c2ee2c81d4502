import type { Case } from "../harness/types.js";

/** One family of operations in the suite. */
export interface Part {
  cases: readonly Case[];
  /** Of its peers other than NumPy and PyTorch. */
  versions?(): Promise<string[]>;
}

/** For a contender's `prepare`. These variables can hold NumPy's BLAS to an older processor's kernels, or one thread. */
export function withoutBlasSettings(): Promise<NodeJS.ProcessEnv> {
  const names = Object.keys(process.env).filter((name) => name.startsWith("OPENBLAS_"));
  return Promise.resolve(Object.fromEntries(names.map((name) => [name, undefined])));
}
