// The constants of "Over the network" in protocol/README.md.

import { MAX_FRAME_BYTES } from "../protocol.js";

/** Sends one ZeroMQ message. It never waits and never throws. */
export type Send = (kind: number, payload: Buffer) => void;

export const HEADER_BYTES = 32;
export const CHUNK = 1 << 20;
export const MAX_PART = 2 << 20;
export const WINDOW = 8 << 20;
export const MAX_HEAD = MAX_FRAME_BYTES;
export const DEFAULT_LIMIT = 16 * 2 ** 30;
export const LEAST_LIMIT = 1 << 16;

export const HEARTBEAT_MS = 1000;
export const SILENCE_MS = 8000;

export const NOTHING: Buffer = Buffer.alloc(0);

export function packCounts(counts: readonly number[]): Buffer {
  const packed = Buffer.allocUnsafe(8 * counts.length);
  for (const [index, count] of counts.entries()) packed.writeBigUInt64LE(BigInt(count), 8 * index);
  return packed;
}

export function countAt(source: Buffer, index: number): number {
  return Number(source.readBigUInt64LE(8 * index));
}

export function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
