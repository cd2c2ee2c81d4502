import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import type { Trial } from "../harness/types.js";

/** What a contender is asked to do. */
export interface Workload {
  /** A function of python/work.py. */
  job: "noop" | "echo" | "double" | "train" | "embed";
  /** The size of its float32 argument. */
  bytes: number;
  arrays: "numpy" | "torch";
  python: string;
}

export const KiB = 2 ** 10;
export const MiB = 2 ** 20;
export const GiB = 2 ** 30;

/** A prime, so that a block which lands in the wrong place shows. python/work.py fills its arrays alike. */
const PERIOD = 251;

export function pythonFile(name: string): string {
  return fileURLToPath(new URL(`python/${name}`, import.meta.url));
}

/** The command line of a server in python/. */
export function serverArguments({ job, bytes, arrays }: Workload): string[] {
  return [job, String(bytes), arrays];
}

export function fill(values: Float32Array): Float32Array {
  for (let i = 0; i < Math.min(PERIOD, values.length); i++) values[i] = i + 1;
  for (let done = PERIOD; done < values.length; done *= 2) values.copyWithin(done, 0, done);
  return values;
}

/** The argument, for contenders that send bytes. */
export function inputBytes({ bytes }: Workload): Buffer {
  return Buffer.from(fill(new Float32Array(bytes / 4)).buffer);
}

export function floatsOf(bytes: Uint8Array): Float32Array {
  return new Float32Array(bytes.buffer, bytes.byteOffset, bytes.byteLength / 4);
}

/**
 * Gives every contender the same duties: a sample ends when the result is a `Float32Array` whose last element has been
 * read, and a check compares every element.
 */
export function readers<Result>(
  { job, bytes }: Workload,
  read: (result: Result) => Float32Array,
  free?: (result: Result) => void,
): Pick<Trial<Result>, "check" | "consume"> {
  if (job === "noop") return { check: (result) => assert.equal(result ?? null, null, "noop returned something") };
  const length = bytes / 4;
  const factor = job === "double" ? 2 : 1;
  const last = (((length - 1) % PERIOD) + 1) * factor;
  return {
    consume(result) {
      if (read(result)[length - 1] !== last) throw new Error("the last element of its result is wrong");
      free?.(result);
    },
    check(result) {
      const values = read(result);
      assert.equal(values.length, length, "its result has the wrong length");
      for (let i = 0, step = 1; i < length; i++, step = step === PERIOD ? 1 : step + 1) {
        if (values[i] !== step * factor) throw new Error(`element ${i} of its result is ${values[i]}`);
      }
    },
  };
}
