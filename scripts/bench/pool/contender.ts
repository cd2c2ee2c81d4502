import assert from "node:assert/strict";
import { pool, spawn } from "tensorspan";
import type { Trial } from "../harness/types.js";

export interface Input {
  /** Null for a plain worker. */
  size: number | null;
  seconds: number;
  calls: number;
}

export default async function trial({ size, seconds, calls }: Input): Promise<Trial<number[]>> {
  const caller = size === null ? await spawn() : await pool({ size });
  const work = await caller.import<{ spin(value: number, seconds: number): number }>(
    new URL("work.py", import.meta.url),
  );
  const values = Array.from({ length: calls }, (_, index) => index);
  return {
    operations: calls,
    call: () => Promise.all(values.map((value) => work.spin(value, seconds))),
    check: (results) => assert.deepEqual(results, values),
    close: () => caller.close(),
  };
}
