import { createRequire } from "node:module";

/** Gives a function that returns the module `name`, and loads it on its first call, so that no other program pays for it. */
export function requireOnUse<T>(name: string): () => T {
  let loaded: T | undefined;
  return () => (loaded ??= createRequire(import.meta.url)(name) as T);
}

export const nodeCrypto = requireOnUse<typeof import("node:crypto")>("node:crypto");
export const nodeFs = requireOnUse<typeof import("node:fs")>("node:fs");
export const nodeOs = requireOnUse<typeof import("node:os")>("node:os");
export const nodeStream = requireOnUse<typeof import("node:stream")>("node:stream");
export const nodeV8 = requireOnUse<typeof import("node:v8")>("node:v8");
