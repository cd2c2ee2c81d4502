import assert from "node:assert/strict";

export interface Input {
  direction: "send" | "fetch";
  bytes: number;
  /** The size of bare ZeroMQ's messages. */
  chunk: number;
  python: string;
}

/** The same bytes as `pattern` in far_side.py. */
export function pattern(bytes: number): Buffer {
  return Buffer.alloc(
    bytes,
    Uint8Array.from({ length: 251 }, (_, index) => index),
  );
}

/** Checks the bytes that were fetched, or Python's digest of those that were sent. */
export function check(result: Uint8Array | number, expected: Buffer): void {
  if (typeof result !== "number") return assert.ok(expected.equals(result));
  let digest = 0;
  for (let at = 0; at < expected.length; at += 4096) digest += expected[at]!;
  assert.equal(result, digest);
}
