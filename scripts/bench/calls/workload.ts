import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { MiB } from "../bridge/workload.js";
import type { Trial } from "../harness/types.js";
import { detections, shortStrings } from "./data.js";
import { longestStall } from "./stall.js";

export const ITEMS = 10_000;
export const FLOATS = 384;
export const TENSORS = 1000;
export const TENSOR_LENGTH = 16;
export const BUFFER_BYTES = 8 * MiB;
/** How many steps of a generator, or callbacks, one sample takes. */
export const STEPS = 1000;
/** How many replies arrive together, or tensors are loaded, while the event loop is watched. */
export const CROWD = 100_000;

/** Long enough for Python to answer every call that has reached it. */
const PILE_UP_MS = 100;

/** What a contender is asked to do. */
export interface Workload<Job extends string = string> {
  job: Job;
  python: string;
  /** How many calls the job `in-flight` makes before it awaits any. */
  inFlight?: number;
}

/** Gives a Python function by its name. */
export type Functions = (name: string) => (...args: unknown[]) => unknown;

export type Jobs<Context> = Record<string, (context: Context, workload: Workload) => Trial | Promise<Trial>>;

export function pythonFile(name: string): string {
  return fileURLToPath(new URL(`python/${name}`, import.meta.url));
}

/** A call whose whole result must equal `expected`. */
export function expecting(expected: unknown, call: () => unknown): Trial {
  return { call, check: (result) => assert.ok(isDeepStrictEqual(result ?? null, expected), "its result is wrong") };
}

function passing(call: (...args: unknown[]) => unknown, argument: unknown, expected: unknown): Trial {
  return expecting(expected, () => call(argument));
}

function relabelling(functions: Functions, row: object): Trial {
  return passing(functions("relabel"), row, { ...row, label: "vehicle" });
}

function inFlight(noop: () => unknown, count: number): Trial {
  return expecting(Array(count).fill(null), () => Promise.all(Array.from({ length: count }, () => noop())));
}

/** The jobs that a user writes alike for every bridge. */
export const COMMON_JOBS = {
  noop({ functions }) {
    const noop = functions("noop");
    return expecting(null, () => noop());
  },
  records: ({ functions }) => passing(functions("reverse"), detections(ITEMS), detections(ITEMS).toReversed()),
  strings: ({ functions }) => passing(functions("reverse"), shortStrings(ITEMS), shortStrings(ITEMS).toReversed()),
  "dataclasses-both": ({ functions }) =>
    passing(functions("reverse_detections"), detections(ITEMS), detections(ITEMS).toReversed()),
  "dataclasses-in": ({ functions }) => passing(functions("sum_ids"), detections(ITEMS), (ITEMS * (ITEMS - 1)) / 2),
  async "dataclasses-out"({ functions }) {
    await functions("store_detections")(detections(ITEMS));
    const stored = functions("stored_detections");
    return expecting(detections(ITEMS), () => stored());
  },
  "object-flat": ({ functions }) => relabelling(functions, { id: 4711, label: "car", score: 0.8731942, frames: 12 }),
  "object-record": ({ functions }) => relabelling(functions, { ...detections(1)[0] }),
  callback({ functions }) {
    const sumResults = functions("sum_results");
    const call = (): unknown => sumResults((i: number) => i * 2, STEPS);
    return { ...expecting(STEPS * (STEPS - 1), call), operations: STEPS };
  },
  "in-flight": ({ functions }, { inFlight: count = 1 }) => ({
    ...inFlight(functions("noop"), count),
    operations: count,
  }),
  "stall-replies"({ functions }) {
    const trial = inFlight(functions("noop"), CROWD);
    async function sample(): Promise<number[]> {
      // Making the calls is the caller's own loop, so the watch starts after it.
      const replies = trial.call();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PILE_UP_MS);
      return [await longestStall(() => replies)];
    }
    return { ...trial, sample };
  },
} satisfies Jobs<{ functions: Functions }>;
