// Who takes part in a case.
import { BRIDGES, OURS } from "../bridge/lineup.js";
import type { Contender } from "../harness/types.js";
import type { Input as AfterIdle } from "./contenders/after-idle.js";
import type { Settings } from "./contenders/tensorspan.js";
import type { PlainWorkload } from "./plain-jobs.js";

export const NOOP = `${OURS} (no-op)`;
export const PIPE = "JSON pipe";

export function contender(name: string, file: string, input: object): Contender {
  return { name, module: new URL(`contenders/${file}.ts`, import.meta.url), input };
}

export function ours(settings: Settings, name = OURS): Contender {
  return contender(name, "tensorspan", settings);
}

export function pipe(workload: PlainWorkload): Contender {
  return contender(PIPE, "pipe", workload);
}

export function bridges(workload: PlainWorkload): Contender[] {
  return BRIDGES.map(({ name, file, sync, prepare }) => ({
    ...contender(name, file, { ...workload, sync }),
    prepare,
    skip: file === "pymport" ? pymportsObstacle(workload) : undefined,
  }));
}

function pymportsObstacle({ job }: PlainWorkload): string | undefined {
  if (job === "strings") return "it cuts short a string that has an emoji";
  return /^(records|dataclasses)/.test(job) ? "it takes many seconds a call on so many objects" : undefined;
}

export function afterIdle(idleMs: number, { name, module, input, ...rest }: Contender): Contender {
  return { ...rest, ...contender(name, "after-idle", { module: module.href, input, idleMs } satisfies AfterIdle) };
}
